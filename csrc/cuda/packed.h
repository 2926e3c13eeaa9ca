// CUDA's layout of Points::packed.
#pragma once

#include <type_traits>

#include "common/sides.h"

namespace beoskit::cuda {

constexpr int kStripColumns = 8;
// A float is the exact sum of this many bfloat16, and a fixed-point number has this many bytes.
constexpr int kParts = 3;
constexpr int kLimbs = 4;
// The projection takes float32 features this many at a time.
constexpr int kChunk = 16;

template <class T>
constexpr bool kOnTensorCores = std::is_same_v<T, float>;

// A (rows, d) matrix, as the projection reads its points and its hyperplanes.
//   float64   transposed
//   float32   (chunks, kParts, rows * kChunk) in bfloat16, the largest part first, zero past d, and
//             in the order that lanes load them: see inner_products.cuh
template <class T>
struct Operand {
  using Entry = std::conditional_t<kOnTensorCores<T>, std::uint16_t, T>;

  Entry* entries;
  Index rows;

  static BEOSKIT_SHARED Index width(Index d) { return kOnTensorCores<T> ? round_up(d, kChunk) : d; }
  static BEOSKIT_SHARED Index row_size(Index d) {
    return width(d) * (kOnTensorCores<T> ? kParts : 1);
  }
};

// After the Extent come these arrays, each padded to a multiple of 64 numbers:
//   centre   (d)               the mean, rounded to T
//   radii    (blocks)          the largest |x - centre| in each block of 64 points
//   columns  (d + 1, stride)   [x - centre, -1] transposed; zero past the last point
// Float32 also has the same numbers as the tensor cores take them:
//   quanta, totals   (d + 1)   each column's unit in fixed point, and its sum in those units
//   limbs                      the columns in those units: see fixed_point.cuh
//   operand                    x - centre
template <class T>
struct Packed : Points<T> {
  using Points<T>::n;
  using Points<T>::d;
  using Entry = typename Operand<T>::Entry;
  static constexpr Index kHeaderBytes = 256;

  BEOSKIT_SHARED Index blocks() const { return ceil_div(n, kWordBits); }
  BEOSKIT_SHARED Index stride() const { return blocks() * kWordBits; }
  BEOSKIT_SHARED Index strips() const { return ceil_div(d + 1, kStripColumns); }
  BEOSKIT_SHARED Index bytes() const {
    if constexpr (!kOnTensorCores<T>) return quanta_start();
    return operand_start() + stride() * Operand<T>::row_size(d) * Index{sizeof(Entry)};
  }

  BEOSKIT_SHARED Extent& extent() const { return *at<Extent>(0); }
  BEOSKIT_SHARED T* centre() const { return at<T>(kHeaderBytes); }
  BEOSKIT_SHARED T* radii() const { return centre() + round_up(d, kWordBits); }
  BEOSKIT_SHARED T* column(Index j) const { return at<T>(columns_start()) + j * stride(); }
  BEOSKIT_SHARED double* quanta() const { return at<double>(quanta_start()); }
  BEOSKIT_SHARED Index* totals() const { return at<Index>(quanta_start() + per_column_bytes()); }
  BEOSKIT_SHARED std::int8_t* limbs() const { return at<std::int8_t>(limbs_start()); }
  BEOSKIT_SHARED Operand<T> operand() const {
    return {at<Entry>(kOnTensorCores<T> ? operand_start() : columns_start()), stride()};
  }

 private:
  static constexpr Index kSize = sizeof(T);

  template <class U>
  BEOSKIT_SHARED U* at(Index start) const {
    return reinterpret_cast<U*>(this->packed + start);
  }

  BEOSKIT_SHARED Index columns_start() const {
    return kHeaderBytes + (round_up(d, kWordBits) + round_up(blocks(), kWordBits)) * kSize;
  }
  BEOSKIT_SHARED Index per_column_bytes() const { return 8 * round_up(d + 1, kWordBits); }
  BEOSKIT_SHARED Index quanta_start() const { return columns_start() + (d + 1) * stride() * kSize; }
  BEOSKIT_SHARED Index limbs_start() const { return quanta_start() + 2 * per_column_bytes(); }
  BEOSKIT_SHARED Index operand_start() const {
    return limbs_start() + strips() * kStripColumns * kLimbs * stride();
  }
};

}  // namespace beoskit::cuda
