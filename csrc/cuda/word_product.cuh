// The heart of the mask product: one word of each of a warp's 32 mask rows, times 64 rows of a
// dense matrix that the block has staged in shared memory.
//
// With g = lane / 4 and t = lane % 4, a lane totals the warp's rows g + 8r, for r < 4, at the
// columns 8s + 2t and 8s + 2t + 1 of each strip s of 8 columns. That is how `mma` leaves them.
#pragma once

#include "cuda/threads.cuh"

namespace beoskit::cuda {

constexpr int kLaneRows = 4;
constexpr int kStripColumns = 8;

template <class T>
struct Stage;

// Float32 runs on tensor cores. A mask is exact in bfloat16, and a float is the exact sum of three.
//
// The order of a sum's terms is free, so terms p and p + 16 of each half word make a pair: two of
// the mask's entries then come from one shift and one AND.
template <>
struct Stage<float> {
  static constexpr int kStrips = 8;
  static constexpr int kParts = 3;
  static constexpr int kSteps = 4;  // of 16 terms

  struct alignas(16) LanePairs {
    std::uint32_t steps[kSteps][2];
  };
  struct Column {
    LanePairs lanes[4];
    char to_the_next_banks[16];
  };
  Column parts[kParts][kStrips * kStripColumns];  // the smallest part first

  // A lane stages two terms of each column: this one and the one 16 later.
  static BEOSKIT_DEVICE int first_term() { return lane() / 16 * 32 + lane() % 16; }

  BEOSKIT_DEVICE void put(int column, float first, float second) {
    BEOSKIT_UNROLL
    for (int part = kParts - 1; part >= 0; --part) {
      const std::uint32_t low = __float_as_uint(first) & 0xFFFF0000;
      const std::uint32_t high = __float_as_uint(second) & 0xFFFF0000;
      parts[part][column].lanes[lane() / 8].steps[lane() % 8 / 2][lane() % 2] = low >> 16 | high;
      first -= __uint_as_float(low);
      second -= __uint_as_float(high);
    }
  }

  BEOSKIT_DEVICE void add(const Word (&words)[kLaneRows], int strips,
                          float (&totals)[kLaneRows][2 * kStrips]) const {
    constexpr std::uint32_t kOne = 0x3F80;
    const int t = lane() % 4;
    std::uint32_t ones[2][kSteps][4];
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const auto bits = static_cast<std::uint32_t>(words[r] >> (t / 2 * 32 + t % 2 * 8));
      BEOSKIT_UNROLL
      for (int pair = 0; pair < 2 * kSteps; ++pair) {
        ones[r / 2][pair / 2][pair % 2 * 2 + r % 2] = (bits >> pair & 0x10001) * kOne;
      }
    }
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      if (s >= strips) continue;
      // Tensor cores truncate as they add, so they get short sums that start from zero.
      float sums[2][4] = {};
      BEOSKIT_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const LanePairs pairs = parts[part][s * kStripColumns + lane() / 4].lanes[t];
        BEOSKIT_UNROLL
        for (int step = 0; step < kSteps; ++step) {
          mma(sums[0], ones[0][step], pairs.steps[step]);
          mma(sums[1], ones[1][step], pairs.steps[step]);
        }
      }
      BEOSKIT_UNROLL
      for (int r = 0; r < kLaneRows; ++r) {
        totals[r][2 * s] += sums[r / 2][r % 2 * 2];
        totals[r][2 * s + 1] += sums[r / 2][r % 2 * 2 + 1];
      }
    }
  }
};

// Float64 runs on plain cores.
template <>
struct Stage<double> {
  static constexpr int kStrips = 4;

  struct alignas(16) Term {
    double columns[kStrips * kStripColumns];
    char to_the_next_banks[16];
  };
  Term terms[kWordBits];

  static BEOSKIT_DEVICE int first_term() { return Stage<float>::first_term(); }

  BEOSKIT_DEVICE void put(int column, double first, double second) {
    terms[first_term()].columns[column] = first;
    terms[first_term() + 16].columns[column] = second;
  }

  BEOSKIT_DEVICE void add(const Word (&words)[kLaneRows], int strips,
                          double (&totals)[kLaneRows][2 * kStrips]) const {
    for (int i = 0; i < kWordBits; ++i) {
      const double* term = terms[i].columns + lane() % 4 * 2;
      BEOSKIT_UNROLL
      for (int s = 0; s < kStrips; ++s) {
        if (s >= strips) continue;
        const double first = term[s * kStripColumns];
        const double second = term[s * kStripColumns + 1];
        BEOSKIT_UNROLL
        for (int r = 0; r < kLaneRows; ++r) {
          if ((words[r] >> i & 1) == 0) continue;
          totals[r][2 * s] += first;
          totals[r][2 * s + 1] += second;
        }
      }
    }
  }
};

}  // namespace beoskit::cuda
