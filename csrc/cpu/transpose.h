// Transposes a bit mask.
#pragma once

#include "common/jobs.h"
#include "cpu/simd.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Swaps the off-diagonal quarters of the square, then those of each quarter, and so on.
inline void transpose_square(Word (&square)[kWordBits]) {
  Word low = low_bits(kWordBits / 2);
  BEOSKIT_UNROLL
  for (int half = kWordBits / 2; half > 0; half /= 2) {
    for (int first = 0; first < kWordBits; first += 2 * half) {
      for (int r = first; r < first + half; ++r) {
        const Word differ = ((square[r] >> half) ^ square[r + half]) & low;
        square[r] ^= differ << half;
        square[r + half] ^= differ;
      }
    }
    low ^= low << (half / 2);
  }
}

inline void run(Team& team, const TransposeJob& job) {
  const Mask& source = job.source;
  team.for_ranges(source.blocks(), 1, source.rows * kWordBits, [&](Index block, Index) {
    const Index columns = lesser(kWordBits, source.inner - block * kWordBits);
    for (Index first = 0; first < source.rows; first += kWordBits) {
      Word square[kWordBits] = {};
      const Index rows = lesser(kWordBits, source.rows - first);
      for (Index r = 0; r < rows; ++r) square[r] = source.block(block)[first + r];
      transpose_square(square);
      Word* target = job.target.block(first / kWordBits) + block * kWordBits;
      for (Index c = 0; c < columns; ++c) target[c] = square[c];
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
