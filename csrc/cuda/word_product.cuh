// The heart of the mask product: one word of each of a warp's 32 mask rows, times the 64 rows of a
// dense matrix that go with it. Those are stored strip by strip, just as the lanes load them.
#pragma once

#include "cuda/tiles.cuh"

namespace beoskit::cuda {

constexpr int kTileStrips = 4;

template <class T>
using LaneSums = T[kLaneRows][2 * kTileStrips];

// 64 rows by 8 columns.
template <class T>
struct Strip;

// Float32 runs on tensor cores. A mask is exact in bfloat16, and a float is the exact sum of three.
//
// The order of a sum's terms is free, so terms p and p + 16 of each half word make a pair: two of
// the mask's entries then come from one shift and one AND, as the bfloat16 2, which has one bit.
template <>
struct Strip<float> {
  Fragment parts[kParts][2][kWarpSize];  // the largest part first

  BEOSKIT_DEVICE void put(int term, int column, float value) {
    const int owner = 4 * column + term / 32 * 2 + term % 16 / 8;
    BEOSKIT_UNROLL
    for (auto& part : parts) {
      auto* halves = reinterpret_cast<std::uint16_t*>(&part[term % 8 / 4][owner]);
      halves[term % 4 * 2 + term % 32 / 16] = take_part(value);
    }
  }
};

BEOSKIT_DEVICE void add_word(LaneSums<float>& totals, const Word (&words)[kLaneRows],
                             const Strip<float>* strips, int count) {
  std::uint32_t twos[2][4][4];  // by half of the rows, and step
  BEOSKIT_UNROLL
  for (int r = 0; r < kLaneRows; ++r) {
    const auto bits =
        static_cast<std::uint32_t>(words[r] >> (lane() % 4 / 2 * 32 + lane() % 2 * 8));
    BEOSKIT_UNROLL
    for (int pair = 0; pair < 8; ++pair) {
      keep_in_register(twos[r / 2][pair / 2][pair % 2 * 2 + r % 2] =
                           bits << (14 - pair) & 0x40004000);
    }
  }
  BEOSKIT_UNROLL
  for (int s = 0; s < kTileStrips; ++s) {
    if (s >= count) continue;
    // Tensor cores truncate as they add, so they get short sums that start from zero.
    float sums[2][4] = {};
    BEOSKIT_UNROLL
    for (int e = 2 * kParts - 1; e >= 0; --e) {
      const Fragment terms = strips[s].parts[e / 2][e % 2][lane()];
      BEOSKIT_UNROLL
      for (int k = 0; k < 4; ++k)
        mma(sums[k % 2], twos[k % 2][e % 2 * 2 + k / 2], terms.halves[k / 2]);
    }
    BEOSKIT_UNROLL
    for (int e = 0; e < 8; ++e) totals[e / 2][2 * s + e % 2] += sums[e / 4][e % 4] / 2;
  }
}

// Float64 runs on plain cores.
template <>
struct Strip<double> {
  struct alignas(16) Pair {
    double at[2];
  };
  Pair terms[kWordBits][kStripColumns / 2];

  BEOSKIT_DEVICE void put(int term, int column, double value) {
    terms[term][column / 2].at[column % 2] = value;
  }
};

BEOSKIT_DEVICE void add_word(LaneSums<double>& totals, const Word (&words)[kLaneRows],
                             const Strip<double>* strips, int count) {
  BEOSKIT_UNROLL_BY_FOUR
  for (int i = 0; i < kWordBits; ++i) {
    BEOSKIT_UNROLL
    for (int s = 0; s < kTileStrips; ++s) {
      if (s >= count) continue;
      const Strip<double>::Pair pair = strips[s].terms[i][lane() % 4];
      BEOSKIT_UNROLL
      for (int r = 0; r < kLaneRows; ++r) {
        if ((words[r] >> i & 1) == 0) continue;
        totals[r][2 * s] += pair.at[0];
        totals[r][2 * s + 1] += pair.at[1];
      }
    }
  }
}

// Calls add(words, index) with a lane's share of `rows` rows of a mask, for each word from `first`
// to `end`. The next word is on its way from memory meanwhile.
template <class Add>
BEOSKIT_DEVICE void for_words(const Mask& mask, Index rows, Index tile, Index first, Index end,
                              const Add& add) {
  Word next[kLaneRows];
  const auto load = [&](Index index) {
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r)
      next[r] = mask.block(index)[lesser(lane_row(tile, r), rows - 1)];
  };
  load(first);
  BEOSKIT_DO_NOT_UNROLL
  for (Index index = first; index < end; ++index) {
    const Word words[kLaneRows] = {next[0], next[1], next[2], next[3]};
    load(lesser(index + 1, end - 1));
    add(words, index);
  }
}

}  // namespace beoskit::cuda
