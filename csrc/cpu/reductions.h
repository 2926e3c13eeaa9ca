// Dot products and sums, in double and in a fixed order.
#pragma once

#include "common/formulas.h"
#include "common/sides.h"
#include "cpu/simd.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T, class U = T>
BEOSKIT_INLINE double dot(const T* a, const U* b, Index size) {
  constexpr Index kStep = kLanes<double>;
  Vector<double> even{};
  Vector<double> odd{};
  Index j = 0;
  for (; j + 2 * kStep <= size; j += 2 * kStep) {
    even += load_wide(a + j) * load_wide(b + j);
    odd += load_wide(a + j + kStep) * load_wide(b + j + kStep);
  }
  if (j + kStep <= size) {
    even += load_wide(a + j) * load_wide(b + j);
    j += kStep;
  }
  odd += load_wide_part(a + j, size - j) * load_wide_part(b + j, size - j);
  return sum_lanes<double>(even + odd);
}

// Quicker than `dot`, for rows that are padded with zeros: short runs are summed in T.
template <class T>
BEOSKIT_INLINE double rough_dot(const T* a, const T* b, Index size) {
  constexpr Index kRun = 8 * kLanes<T>;
  double total = 0;
  for (Index first = 0; first < size; first += kRun) {
    Vector<T> sum{};
    for (Index j = first; j < lesser(first + kRun, size); j += kLanes<T>) {
      sum += load(a + j) * load(b + j);
    }
    total += sum_lanes<T>(sum);
  }
  return total;
}

template <class T>
BEOSKIT_INLINE double norm(const T* a, Index size) {
  return norm_from_squares(dot(a, a, size), a, size);
}

// The sum of term(0), ..., term(count - 1), accurate for any count.
template <class Term>
double sum_of(Index count, const Term& term) {
  constexpr Index kRun = 16;
  double sum = 0;
  double excess = 0;
  for (Index first = 0; first < count; first += kRun) {
    double run = 0;
    for (Index i = first; i < lesser(first + kRun, count); ++i) run += term(i);
    add_compensated(sum, excess, run);
  }
  return sum;
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
