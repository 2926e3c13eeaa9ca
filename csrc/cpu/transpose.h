// Transposes a bit mask.
#pragma once

#include "common/jobs.h"
#include "cpu/buffer.h"
#include "cpu/slab.h"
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

// The same for any number of rows. Each 64 of them go `stride` further on.
inline void transpose_block(const Word* from, Index rows, Word* to, Index stride, Index columns) {
  for (Index first = 0; first < rows; first += kWordBits) {
    transpose_words(from + first, lesser(kWordBits, rows - first), to + first / kWordBits * stride,
                    columns);
  }
}

inline void run(Team& team, const TransposeJob& job) {
  const Mask& source = job.source;
  team.for_ranges(source.blocks(), 1, source.rows * kWordBits, [&](Index block, Index) {
    transpose_block(source.block(block), source.rows, job.target.words + block * kWordBits,
                    job.target.rows, lesser(kWordBits, source.inner - block * kWordBits));
  });
}

// Transposes the mask a tile at a time, since a whole transpose would take as much memory again.
class TilesByPoint {
 public:
  explicit TilesByPoint(const Mask& mask)
      : mask_(mask), words_(kNeuronGroup / kWordBits * kStride) {}

  // The last tile is kept, for the strips that share it.
  MaskTile operator()(Range points, Index first) {
    const Index neurons = lesser(kNeuronGroup, mask_.rows - first);
    const Index start = points.first / kWordBits;
    const Index end = ceil_div(points.first + points.count, kWordBits);
    const bool is_kept = points.first == kept_point_ && first == kept_neuron_;
    for (Index block = start; block < end && !is_kept; ++block) {
      transpose_block(mask_.block(block) + first, neurons, &words_[(block - start) * kWordBits],
                      kStride, kWordBits);
    }
    kept_point_ = points.first;
    kept_neuron_ = first;
    return {&words_[points.first % kWordBits], kStride, points.count, neurons};
  }

 private:
  static constexpr Index kStride = kMostTileRows + kWordBits;  // a tile may begin within a block

  Mask mask_;
  Buffer<Word> words_;
  Index kept_point_ = -1;
  Index kept_neuron_ = -1;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
