// The coarse filter: the projection in 16-bit integers, which gives sides and nothing more.
//
// Let p be a hyperplane's scaled direction and q a scaled point, and P and Q the integer vectors
// that stand for them. P . Q is exact, and differs from p . q by at most |p - P| |Q| + |p| |q - Q|.
// That holds for any P, so the one made for a neuron's earlier weights serves too, with a wider
// band.
#pragma once

#include <climits>

#include "cpu/planes.h"
#include "cpu/reductions.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// For numbers that 16 bits can hold. The sum has no bits left for a fraction.
template <class T>
BEOSKIT_INLINE Vector<T> nearest_integers(Vector<T> value) {
  constexpr auto kShift = static_cast<T>(0.75 / Precision<T>::kRoundoff);
  return (value + kShift) - kShift;
}

// A bound on |p - P| or |q - Q| from its square, which was found in the working precision.
inline double coarse_distance(double square) { return 1.001 * sqrt(square) + 0.05; }

// A product above `high` is above the hyperplane, and one below `low` is below it.
struct CoarseBand {
  std::int32_t low;
  std::int32_t high;
};

// A run of hyperplanes in integers.
struct CoarsePlanes {
  std::int16_t* rows;  // P, padded with zeros
  CoarseBand* bands;
  Index stride;

  std::int16_t* row(Index k) const { return rows + k * stride; }
  CoarsePlanes from(Index first) const { return {row(first), bands + first, stride}; }
};

// Compares one hyperplane with integer vectors.
template <class T>
class CoarsePlane {
 public:
  // `row` is laid out as those of Planes, and its direction is no longer than `norm`.
  CoarsePlane(const Packed<T>& points, const T* row, const Filter<T>& filter, double norm)
      : points_(points),
        row_(row),
        filter_(filter),
        scale_(static_cast<T>(kCoarsePlaneNorm / (norm + Precision<T>::kFaint))) {}

  // Makes P the nearest integer vector, and returns its band.
  BEOSKIT_INLINE CoarseBand round_to(std::int16_t* integers) const {
    return band([&](Index j, Vector<T> exact) {
      const Vector<T> whole = nearest_integers<T>(exact);
      store_shorts<T>(integers + j, whole);
      return whole;
    });
  }

  BEOSKIT_INLINE CoarseBand band_for(const std::int16_t* integers) const {
    return band([&](Index j, Vector<T> /*exact*/) { return load_shorts<T>(integers + j); });
  }

 private:
  template <class Integers>
  BEOSKIT_INLINE CoarseBand band(const Integers& integers) const {
    Vector<T> squares{};
    for (Index j = 0; j <= points_.d; j += kLanes<T>) {
      Vector<T> direction = load(row_ + j);
      if (j + kLanes<T> > points_.d) direction = first_lanes<T>(direction, points_.d - j);
      // A direction that is not finite becomes zero, and its filter's band decides nothing.
      const Vector<T> exact = scale_ > 0 ? direction * scale_ : Vector<T>{};
      const Vector<T> error = exact - integers(j, exact);
      squares += error * error;
    }
    const Bulk& bulk = points_.bulk();
    const double rounding = coarse_distance(sum_lanes<T>(squares)) * bulk.coarse_norm +
                            1.001 * kCoarsePlaneNorm * bulk.coarse_rounding;
    const double band = filter_.band(static_cast<T>(bulk.radius));
    const double gain = bulk.coarse_scale * scale_ < HUGE_VAL ? bulk.coarse_scale * scale_ : NAN;
    const double low = (filter_.offset - band) * gain - rounding - 1;
    const double high = (filter_.offset + band) * gain + rounding + 1;
    // Each is written so that a NaN decides nothing.
    return {low > INT_MIN ? static_cast<std::int32_t>(low < INT_MAX ? low : INT_MAX) : INT_MIN,
            high < INT_MAX ? static_cast<std::int32_t>(high > INT_MIN ? high : INT_MIN) : INT_MAX};
  }

  const Packed<T>& points_;
  const T* row_;
  Filter<T> filter_;
  T scale_;
};

using Products = Vector<std::int32_t>;

template <bool Vnni, class List, class Take>
BEOSKIT_NOINLINE void multiply_coarse(const std::int32_t* panel, Index pairs, CoarsePlanes planes,
                                      List list, Take take) {
  constexpr Index kWidth = kLanes<std::int32_t>;
  for_each_group(list, [&]<int Count>(const Index(&group)[Count]) BEOSKIT_INLINE_LAMBDA {
    for (Index strip = 0; strip < kWordBits; strip += kStrip * kWidth) {
      Products z[Count][kStrip] = {};
      Index j = 0;
      do {
        Products x[kStrip];
        BEOSKIT_UNROLL
        for (int s = 0; s < kStrip; ++s) x[s] = load(panel + j * kWordBits + strip + s * kWidth);
        BEOSKIT_UNROLL
        for (int p = 0; p < Count; ++p) {
          std::int32_t pair = 0;
          std::memcpy(&pair, planes.row(group[p]) + 2 * j, sizeof pair);
          BEOSKIT_UNROLL
          for (int s = 0; s < kStrip; ++s) add_pair_products<Vnni>(z[p][s], x[s], splat(pair));
        }
      } while (++j < pairs);
      BEOSKIT_UNROLL
      for (int p = 0; p < Count; ++p) take(group[p], strip, z[p]);
    }
  });
}

// Calls take(k, lane, products) with P . Q for hyperplane k and a strip of points from `lane` on.
template <class List, class Take>
void multiply_coarse(const std::int32_t* panel, Index pairs, CoarsePlanes planes, List list,
                     Take take) {
  if constexpr (kVectorBytes == 64) {
    if (has_vnni()) return multiply_coarse<true>(panel, pairs, planes, list, take);
  }
  multiply_coarse<false>(panel, pairs, planes, list, take);
}

// Writes the sides that the coarse filter is sure of, were all the points in the bulk.
inline void project_coarse(const std::int32_t* panel, Index pairs, CoarsePlanes planes, Index count,
                           Sides sides) {
  const auto take = [=](Index k, Index strip, const Products(&z)[kStrip]) BEOSKIT_INLINE_LAMBDA {
    using Lane = std::int32_t;
    const Products low = splat(planes.bands[k].low);
    const Products high = splat(planes.bands[k].high);
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrip; ++s) {
      put_bits<Lane>(sides.above[k], strip + s * kLanes<Lane>, greater_bits<Lane>(z[s], high));
      put_bits<Lane>(sides.below[k], strip + s * kLanes<Lane>, greater_bits<Lane>(low, z[s]));
    }
  };
  multiply_coarse(panel, pairs, planes, FirstPlanes{count}, take);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
