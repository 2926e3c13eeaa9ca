// Transposes a bit mask.
#pragma once

#include "common/jobs.h"
#include "cpu/simd.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Swaps the off-diagonal quarters of the square, then those of each quarter, and so on. The rows
// that swap are in two vectors at first, and then in two lanes of one.
BEOSKIT_INLINE void transpose_square(Word (&square)[kWordBits]) {
  constexpr int kWidth = kLanes<Word>;
  Vector<Word> rows[kWordBits / kWidth];
  std::memcpy(rows, square, sizeof square);
  BEOSKIT_UNROLL
  for (int round = 5; round >= 0; --round) {
    const int half = 1 << round;
    const Word low = ~Word{0} / ((Word{1} << half) + 1);
    BEOSKIT_UNROLL
    for (int v = 0; v < kWordBits / kWidth; ++v) {
      if (half < kWidth) {
        Vector<Word> other{};
        Vector<Word> is_second{};
        BEOSKIT_UNROLL
        for (int l = 0; l < kWidth; ++l) {
          other[l] = rows[v][(l ^ half) % kWidth];
          is_second[l] = (l & half) != 0 ? ~Word{0} : 0;
        }
        const Vector<Word> moved = (other >> half & is_second) | (other << half & ~is_second);
        rows[v] ^= (rows[v] ^ moved) & (is_second ^ ~low);
      } else if ((v * kWidth & half) == 0) {
        Vector<Word>& second = rows[v + half / kWidth];
        const Vector<Word> differ = (rows[v] >> half ^ second) & low;
        rows[v] ^= differ << half;
        second ^= differ;
      }
    }
  }
  std::memcpy(square, rows, sizeof square);
}

// A copy of a known size needs no call.
BEOSKIT_INLINE void copy_words(const Word* from, Index count, Word* to) {
  if (count == kWordBits) {
    BEOSKIT_UNROLL
    for (Index i = 0; i < kWordBits; i += kLanes<Word>) store(to + i, load(from + i));
  } else {
    std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(Word));
  }
}

// Writes the first `columns` words of the transpose of at most 64.
inline BEOSKIT_NOINLINE void transpose_words(const Word* from, Index rows, Word* to,
                                             Index columns) {
  Word square[kWordBits];
  if (rows < kWordBits) std::memset(square, 0, sizeof square);
  copy_words(from, rows, square);
  transpose_square(square);
  copy_words(square, columns, to);
}

inline void run(Team& team, const TransposeJob& job) {
  const Mask& source = job.source;
  team.for_ranges(source.blocks(), 1, source.rows * kWordBits, [&](Index block, Index) {
    const Index columns = lesser(kWordBits, source.inner - block * kWordBits);
    for (Index first = 0; first < source.rows; first += kWordBits) {
      transpose_words(source.block(block) + first, lesser(kWordBits, source.rows - first),
                      job.target.block(first / kWordBits) + block * kWordBits, columns);
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
