// The CPU's layout of Points::packed. It is the same for every instruction set.
#pragma once

#include "common/sides.h"
#include "cpu/tuning.h"

namespace beoskit::cpu {

// The stride of a dense matrix with this many columns.
template <class T>
BEOSKIT_SHARED constexpr Index padded(Index columns) {
  return round_up(columns, kLineBytes / Index{sizeof(T)});
}

// After one cache line for the Extent come these arrays of T:
//   centre  (stride)            the mean, rounded to T
//   radii   (blocks)            the largest |x - centre| in each block of 64 points
//   rows    (n, stride)         [x - centre, -1, 0, ...], for mask products
//   panels  (blocks, d, 64)     x - centre transposed, for the projection; NaN past the last point
template <class T>
struct Packed : Points<T> {
  using Points<T>::n;
  using Points<T>::d;

  BEOSKIT_SHARED Index stride() const { return padded<T>(d + 1); }
  BEOSKIT_SHARED Index blocks() const { return ceil_div(n, kWordBits); }
  BEOSKIT_SHARED Index bytes() const {
    const Index numbers = (n + 1) * stride() + padded<T>(blocks()) + blocks() * d * kWordBits;
    return kLineBytes + numbers * Index{sizeof(T)};
  }

  BEOSKIT_SHARED Extent& extent() const { return *reinterpret_cast<Extent*>(this->packed); }
  BEOSKIT_SHARED T* centre() const { return reinterpret_cast<T*>(this->packed + kLineBytes); }
  BEOSKIT_SHARED T* radii() const { return centre() + stride(); }
  BEOSKIT_SHARED T* centred(Index i) const { return radii() + padded<T>(blocks()) + i * stride(); }
  BEOSKIT_SHARED T* panel(Index block) const { return centred(n) + block * d * kWordBits; }
};

}  // namespace beoskit::cpu
