// CUDA's layout of Points::packed.
#pragma once

#include "common/sides.h"

namespace beoskit::cuda {

// After the Extent come these arrays of T, each padded to a multiple of 64 numbers:
//   centre   (d)               the mean, rounded to T
//   radii    (blocks)          the largest |x - centre| in each block of 64 points
//   columns  (d + 1, stride)   [x - centre, -1] transposed; zero past the last point
template <class T>
struct Packed : Points<T> {
  using Points<T>::n;
  using Points<T>::d;
  static constexpr Index kHeaderBytes = 256;

  BEOSKIT_SHARED Index blocks() const { return ceil_div(n, kWordBits); }
  BEOSKIT_SHARED Index stride() const { return blocks() * kWordBits; }
  BEOSKIT_SHARED Index bytes() const {
    const Index numbers =
        round_up(d, kWordBits) + round_up(blocks(), kWordBits) + (d + 1) * stride();
    return kHeaderBytes + numbers * Index{sizeof(T)};
  }

  BEOSKIT_SHARED Extent& extent() const { return *reinterpret_cast<Extent*>(this->packed); }
  BEOSKIT_SHARED T* centre() const { return reinterpret_cast<T*>(this->packed + kHeaderBytes); }
  BEOSKIT_SHARED T* radii() const { return centre() + round_up(d, kWordBits); }
  BEOSKIT_SHARED T* column(Index j) const {
    return radii() + round_up(blocks(), kWordBits) + j * stride();
  }
};

}  // namespace beoskit::cuda
