// What a warp's tensor-core instructions do, given the operands of its 32 lanes.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "executor.h"
#include "fragments.h"

namespace emulator {

struct Operands {
  void* c;
  const std::uint32_t* a;
  const std::uint32_t* b;
};

// The matrices of an instruction whose registers hold kPacking values each.
template <class Number, int kPacking>
struct Matrices {
  static constexpr int kTerms = 8 * kPacking;
  Number a[16][kTerms];
  Number b[kTerms][8];

  // The readers take a register that is shifted down to the value.
  template <class ReadA, class ReadB>
  Matrices(const Operands* lanes, const ReadA& read_a, const ReadB& read_b) {
    const auto shifted = [](const std::uint32_t* registers, int value) {
      return registers[value / kPacking] >> (value % kPacking * 32 / kPacking);
    };
    for (int lane = 0; lane < 32; ++lane) {
      for (int value = 0; value < 4 * kPacking; ++value) {
        const Entry entry = entry_of_a(lane, value, kPacking);
        a[entry.row][entry.column] = read_a(shifted(lanes[lane].a, value));
      }
      for (int value = 0; value < 2 * kPacking; ++value) {
        const Entry entry = entry_of_b(lane, value, kPacking);
        b[entry.row][entry.column] = read_b(shifted(lanes[lane].b, value));
      }
    }
  }

  // Adds up term(a[row][k] * b[k][column]) over k.
  template <class Term>
  void sum(Number (&sums)[16][8], const Term& term) const {
    for (int row = 0; row < 16; ++row) {
      for (int k = 0; k < kTerms; ++k) {
        for (int column = 0; column < 8; ++column)
          sums[row][column] += term(a[row][k] * b[k][column]);
      }
    }
  }
};

inline float truncated(double value) {
  const auto nearest = static_cast<float>(value);
  const std::uint32_t too_large = __builtin_fabs(nearest) > __builtin_fabs(value) ? 1 : 0;
  return __builtin_bit_cast(float, __builtin_bit_cast(std::uint32_t, nearest) - too_large);
}

inline double flushed(double value) { return __builtin_fabs(value) < FLT_MIN ? 0 : value; }

// PTX promises only "at least single precision", in any order and with any rounding. So each of the
// 16 additions may be off by a unit in the last place of the sum of the terms' sizes, all one way.
inline float worst_rounding(double sum, double sizes) {
  if (sizes == 0 || !__builtin_isfinite(sizes)) return static_cast<float>(sum);
  const double unit = __builtin_ldexp(FLT_EPSILON, __builtin_ilogb(sizes));
  return static_cast<float>(flushed(sum + static_cast<double>(card.worst_rounding) * 16 * unit));
}

inline void multiply_floats(const Operands* lanes) {
  const bool is_worst = card.worst_rounding != 0;
  const auto read = [is_worst](std::uint32_t bits) {
    const double value = __builtin_bit_cast(float, bits << 16);
    return is_worst ? flushed(value) : value;
  };
  const Matrices<double, 2> matrices(lanes, read, read);
  double sums[16][8] = {};
  double sizes[16][8] = {};
  if (is_worst) {
    matrices.sum(sums, flushed);
    matrices.sum(sizes, [](double term) { return __builtin_fabs(term); });
  } else {
    matrices.sum(sums, [](double term) { return term; });
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < 4; ++value) {
      const auto [row, column] = entry_of_c(lane, value);
      float& c = static_cast<float*>(lanes[lane].c)[value];
      const double sum = c + sums[row][column];
      c = is_worst ? worst_rounding(sum, __builtin_fabs(c) + sizes[row][column]) : truncated(sum);
    }
  }
}

inline void multiply_bytes(const Operands* lanes) {
  const Matrices<int, 4> matrices(
      lanes, [](std::uint32_t bits) { return static_cast<int>(bits & 0xFF); },
      [](std::uint32_t bits) { return static_cast<int>(bits << 24) >> 24; });
  int sums[16][8] = {};
  matrices.sum(sums, [](int term) { return term; });
  for (int lane = 0; lane < 32; ++lane) {
    for (int value = 0; value < 4; ++value) {
      const auto [row, column] = entry_of_c(lane, value);
      static_cast<int*>(lanes[lane].c)[value] += sums[row][column];
    }
  }
}

}  // namespace emulator
