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

// The coarse filter's hyperplanes are integer vectors of at most this length. Its points may be
// nearly twice as long, and a product of the two still fits in 32 bits.
constexpr double kCoarsePlaneNorm = 32'700;
constexpr double kCoarsePointNorm = 65'000;
// The largest entries that Winograd's inner product allows, since it adds one of each in 16 bits.
constexpr double kCoarsePlaneEntry = 10'700;
constexpr double kCoarsePointEntry = 22'000;

BEOSKIT_SHARED constexpr bool has_coarse_filter(Index d) {
  return d >= kLeastCoarseFeatures && d <= kMostCoarseFeatures;
}

// The stride of hyperplanes in 16 bits. They are made from whole vectors of their padded rows, and
// end with 32 bits for their cross term.
BEOSKIT_SHARED constexpr Index coarse_stride(Index d) { return padded<float>(d + 1) + 2; }

// All the points but a few that are far beyond the rest. Bands are made for the bulk, so that an
// outlier costs no more than its own rechecks.
struct Bulk {
  double radius;
  double coarse_scale;     // the coarse points are (x - centre) times this, rounded
  double coarse_norm;      // of the longest of them
  double coarse_rounding;  // the furthest that rounding moved one
};

// After one cache line for the Extent and the Bulk come these arrays:
//   centre  (stride)                 the mean, or a median where outliers drag the mean away
//   radii   (blocks, 64)             |x - centre|
//   rows    (n, stride)              [x - centre, -1, 0, ...], for mask products
//   panels  (blocks, d, 64)          x - centre transposed, for the filter; NaN past the last point
//   coarse  (blocks, pairs + 1, 64)  the same in 16 bits, two features to an entry, and then the
//                                    cross terms; zero if far
//   far     (blocks)                 a bit for each point outside the bulk
template <class T>
struct Packed : Points<T> {
  using Points<T>::n;
  using Points<T>::d;
  static_assert(sizeof(Extent) + sizeof(Bulk) <= kLineBytes);

  BEOSKIT_SHARED Index stride() const { return padded<T>(d + 1); }
  BEOSKIT_SHARED Index blocks() const { return ceil_div(n, kWordBits); }
  // Zero where the coarse filter is not used.
  BEOSKIT_SHARED Index pairs() const { return has_coarse_filter(d) ? ceil_div(d, 2) : 0; }
  BEOSKIT_SHARED Index coarse_size() const { return pairs() > 0 ? (pairs() + 1) * kWordBits : 0; }
  BEOSKIT_SHARED Index bytes() const {
    const Index numbers = (n + 1) * stride() + blocks() * (d + 1) * kWordBits;
    const Index block_bytes = coarse_size() * 4 + Index{sizeof(Word)};
    return kLineBytes + numbers * Index{sizeof(T)} + blocks() * block_bytes;
  }
  // The bits of a block that stand for points.
  BEOSKIT_SHARED Word present(Index block) const { return low_bits(n - block * kWordBits); }

  BEOSKIT_SHARED Extent& extent() const { return *reinterpret_cast<Extent*>(this->packed); }
  BEOSKIT_SHARED Bulk& bulk() const {
    return *reinterpret_cast<Bulk*>(this->packed + sizeof(Extent));
  }
  BEOSKIT_SHARED T* centre() const { return reinterpret_cast<T*>(this->packed + kLineBytes); }
  BEOSKIT_SHARED T* radii() const { return centre() + stride(); }
  BEOSKIT_SHARED T* centred(Index i) const { return radii() + blocks() * kWordBits + i * stride(); }
  BEOSKIT_SHARED T* panel(Index block) const { return centred(n) + block * d * kWordBits; }
  BEOSKIT_SHARED std::int32_t* coarse(Index block) const {
    return reinterpret_cast<std::int32_t*>(panel(blocks())) + block * coarse_size();
  }
  BEOSKIT_SHARED Word& far(Index block) const {
    return reinterpret_cast<Word*>(coarse(blocks()))[block];
  }
};

}  // namespace beoskit::cpu
