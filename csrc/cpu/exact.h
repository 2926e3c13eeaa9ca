// The definition of a side, `side_value`, for a whole block of points at once.
#pragma once

#include "cpu/planes.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Each point has a lane, so its terms are still added in order. Terms that are zero for the whole
// block are left out, which makes sparse data and directions along the axes cheap.
template <class T>
class ExactBlock {
 public:
  explicit ExactBlock(const Packed<T>& points) : points_(points) {}

  // Writes the 64 values of u . x for each listed direction k, from values[k * stride] on.
  BEOSKIT_NOINLINE void project(Index block, const T* directions, PlaneList list, double* values,
                                Index stride) {
    const Index d = points_.d;
    for (Index first = 0; first < d; first += kWordBits) {
      const Index count = lesser(kWordBits, d - first);
      const Word columns = read_columns(block, first, count);
      for (Index m = 0; m < list.count; ++m) {
        const T* u = directions + list[m] * d + first;
        const Word terms = columns & nonzero_bits(u, count);
        for (Index strip = 0; strip < kWordBits; strip += kVectors * kWidth) {
          double* kept = values + list[m] * stride + strip;
          Vector<double> sums[kVectors];
          BEOSKIT_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            sums[v] = first == 0 ? Vector<double>{} : load(kept + v * kWidth);
          }
          add_terms(sums, u, terms, strip);
          BEOSKIT_UNROLL
          for (int v = 0; v < kVectors; ++v) store(kept + v * kWidth, sums[v]);
        }
      }
    }
  }

 private:
  static constexpr Index kWidth = kLanes<double>;
  static constexpr int kVectors = 8;

  // Returns a bit for each column that is not all zero.
  Word read_columns(Index block, Index first, Index count) {
    Word columns = 0;
    for (Index i = 0; i < kWordBits; ++i) {
      const T* x = points_.row(lesser(block * kWordBits + i, points_.n - 1)) + first;
      for (Index j = 0; j < count; ++j) columns_[j][i] = x[j];
      columns |= nonzero_bits(x, count);
    }
    return columns;
  }

  BEOSKIT_INLINE void add_terms(Vector<double> (&sums)[kVectors], const T* u, Word terms,
                                Index strip) const {
    for (; terms != 0; terms &= terms - 1) {
      const Index j = lowest_bit(terms);
      const double* column = in_register(columns_[j] + strip);
      const Vector<double> factor = splat<double>(u[j]);
      BEOSKIT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector<double> x = load(column + v * kWidth);
        // A product of floats is exact in double, and needs no fused instruction.
        sums[v] = sizeof(T) == 4 ? factor * x + sums[v] : fused_multiply_add(factor, x, sums[v]);
      }
    }
  }

  static BEOSKIT_NOINLINE Word nonzero_bits(const T* values, Index count) {
    if (count < kLanes<T>) {
      Word bits = 0;
      for (Index j = 0; j < count; ++j) bits |= Word{values[j] != 0} << j;
      return bits;
    }
    Word zeros = 0;
    for (Index next = 0; next < count; next += kLanes<T>) {
      const Index j = lesser(next, count - kLanes<T>);
      zeros |= zero_bits<T>(load(values + j)) << j;
    }
    return low_bits(count) & ~zeros;
  }

  alignas(kLineBytes) double columns_[kWordBits][kWordBits];
  Packed<T> points_;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
