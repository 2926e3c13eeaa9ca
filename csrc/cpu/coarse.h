// The coarse filter: the projection in 16-bit integers, which gives sides and nothing more.
//
// Let p be a hyperplane's scaled direction and q a scaled point, and P and Q the integer vectors
// that stand for them. P . Q is exact, and differs from p . q by at most |p - P| |Q| + |p| |q - Q|.
// That holds for any P, so the one made for a neuron's earlier weights serves too, with a wider
// band.
#pragma once

#include <climits>

#include "cpu/integer_products.h"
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
struct CoarsePlanes : IntegerRows {
  CoarseBand* bands;

  CoarsePlanes from(Index first) const { return {{row(first), stride}, bands + first}; }
};

// Compares one hyperplane with integer vectors.
template <class T>
class CoarsePlane {
 public:
  // `row` is laid out as those of Planes, and its direction is no longer than `norm`.
  CoarsePlane(const Packed<T>& points, const T* row, const Filter<T>& filter, double norm)
      : points_(points), row_(row), filter_(filter) {
    const double reach =
        takes_winograd() ? largest_entry() * (kCoarsePlaneNorm / kCoarsePlaneEntry) : 0;
    scale_ =
        static_cast<T>(kCoarsePlaneNorm / ((reach > norm ? reach : norm) + Precision<T>::kFaint));
  }

  // Makes P the nearest integer vector, and returns its band.
  BEOSKIT_INLINE CoarseBand round_to(std::int16_t* integers) const {
    const CoarseBand found = band([&](Index j, Vector<T> exact) {
      const Vector<T> whole = nearest_integers<T>(exact);
      store_shorts<T>(integers + j, whole);
      return whole;
    });
    if (takes_winograd()) find_plane_term(integers, points_.pairs(), coarse_stride(points_.d));
    return found;
  }

  BEOSKIT_INLINE CoarseBand band_for(const std::int16_t* integers) const {
    return band([&](Index j, Vector<T> /*exact*/) { return load_shorts<T>(integers + j); });
  }

 private:
  BEOSKIT_INLINE Vector<T> direction(Index j) const {
    const Vector<T> entries = load(row_ + j);
    return j + kLanes<T> > points_.d ? first_lanes<T>(entries, points_.d - j) : entries;
  }

  BEOSKIT_INLINE T largest_entry() const {
    Vector<T> most{};
    for (Index j = 0; j < points_.d; j += kLanes<T>) {
      const Vector<T> size = sizes<T>(direction(j));
      most = size > most ? size : most;
    }
    return largest_lane<T>(most);
  }

  template <class Integers>
  BEOSKIT_INLINE CoarseBand band(const Integers& integers) const {
    Vector<T> squares{};
    for (Index j = 0; j <= points_.d; j += kLanes<T>) {
      // A direction that is not finite becomes zero, and its filter's band decides nothing.
      const Vector<T> exact = scale_ > 0 ? direction(j) * scale_ : Vector<T>{};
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

// Writes the sides that the coarse filter is sure of, were all the points in the bulk.
inline void project_coarse(const std::int32_t* panel, Index pairs, CoarsePlanes planes, Index count,
                           Sides sides) {
  const auto take = [=](Index k, Index lane, const auto& strip) BEOSKIT_INLINE_LAMBDA {
    using Lane = std::int32_t;
    const Products low = splat(planes.bands[k].low);
    const Products high = splat(planes.bands[k].high);
    BEOSKIT_UNROLL
    for (const PairSums z : strip) {
      put_bits<Lane>(sides.above[k], lane, greater_bits<Lane>(Products(z), high));
      put_bits<Lane>(sides.below[k], lane, greater_bits<Lane>(low, Products(z)));
      lane += kLanes<Lane>;
    }
  };
  multiply_integers(panel, pairs, planes, FirstPlanes{count}, take);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
