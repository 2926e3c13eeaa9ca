// The filter in the working precision: one block of 64 points against some hyperplanes.
//
// The projections stay in registers, and the caller takes what it needs of them.
#pragma once

#include "cpu/planes.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// A term of the filter's sum is rounded once as a product, then once in each addition.
template <class T>
double filter_error(Index d) {
  const Index roundings = 1 + lesser(d, kFeatureChunk) + ceil_div(d, kFeatureChunk);
  return static_cast<double>(roundings) * Precision<T>::kRoundoff;
}

template <class T, int Count>
BEOSKIT_INLINE void add_features(Vector<T> (&z)[Count][kStrip], const T* panel,
                                 const T* const (&rows)[Count], Index first, Index last) {
  for (Index j = first; j < last; ++j) {
    Vector<T> x[kStrip];
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrip; ++s) x[s] = load(panel + j * kWordBits + s * kLanes<T>);
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) {
      BEOSKIT_UNROLL
      for (int s = 0; s < kStrip; ++s) z[p][s] += x[s] * rows[p][j];
    }
  }
}

// `rows` are laid out as those of Planes.
template <class T, int Count>
BEOSKIT_INLINE void evaluate_filters(Vector<T> (&z)[Count][kStrip], const T* panel,
                                     const T* const (&rows)[Count], Index d) {
  // The chunks before the last add up in memory, so that only one set of sums needs registers.
  Vector<T> earlier[Count][kStrip];
  for_each_sum<Count>([&](int p, int s) { z[p][s] = splat<T>(-rows[p][d]); });
  for (Index first = 0;; first += kFeatureChunk) {
    add_features<T, Count>(z, panel, rows, first, lesser(first + kFeatureChunk, d));
    if (first > 0)
      for_each_sum<Count>([&](int p, int s) { z[p][s] += in_register(earlier)[p][s]; });
    if (first + kFeatureChunk >= d) return;
    for_each_sum<Count>([&](int p, int s) {
      earlier[p][s] = z[p][s];
      z[p][s] = Vector<T>{};
    });
  }
}

// Whether each point gets the band of its own radius, or all that of the bulk, which is cheaper.
enum class Bands : std::uint8_t { kOfBulk, kByPoint };

// Writes the sides that the filter is sure of. Calls take(k, lane, z) with its values for
// hyperplane k and the points from `lane` on.
template <Bands kBands, class T, class List, class Take>
BEOSKIT_INLINE void project(const Packed<T>& points, Index block, Planes<T> planes, List list,
                            Sides sides, const Take& take) {
  const Index d = points.d;
  const Index stride = points.stride();
  const T* panel = points.panel(block);
  const T* radii = points.radii() + block * kWordBits;
  const auto radius = static_cast<T>(points.bulk().radius);
  for_each_group(list, [&]<int Count>(const Index(&group)[Count]) BEOSKIT_INLINE_LAMBDA {
    const T* rows[Count];
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) rows[p] = planes.rows + group[p] * stride;
    for (Index strip = 0; strip < kWordBits; strip += kStrip * kLanes<T>) {
      Vector<T> z[Count][kStrip];
      evaluate_filters<T, Count>(z, panel + strip, rows, d);
      BEOSKIT_UNROLL
      for (int p = 0; p < Count; ++p) {
        const Index k = group[p];
        const Filter<T> filter = planes.filters[k];
        BEOSKIT_UNROLL
        for (int s = 0; s < kStrip; ++s) {
          const Index lane = strip + s * kLanes<T>;
          const Vector<T> band = kBands == Bands::kOfBulk
                                     ? splat(filter.band(radius))
                                     : filter.slope * load(radii + lane) + filter.base;
          put_bits<T>(sides.above[k], lane, greater_bits<T>(z[p][s], band));
          put_bits<T>(sides.below[k], lane, greater_bits<T>(-band, z[p][s]));
          take(k, lane, z[p][s]);
        }
      }
    }
  });
}

// Writes the upper sides by the filter's sign alone, for a block with no far point, and at most
// kFeatureChunk features. Lists in
// `places` the hyperplanes for which that may be wrong, since they pass near a point.
template <class T>
BEOSKIT_NOINLINE PlaneList project_signs(const Packed<T>& points, Index block, Planes<T> planes,
                                         Word* above, int* places) {
  const Index d = points.d;
  const Index stride = points.stride();
  const T* panel = points.panel(block);
  const auto radius = static_cast<T>(points.bulk().radius);
  Index unsure = 0;
  const auto take = [&]<int Count>(const Index(&group)[Count]) BEOSKIT_INLINE_LAMBDA {
    const T* rows[Count];
    Vector<T> least[Count];
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) {
      rows[p] = planes.rows + group[p] * stride;
      least[p] = splat<T>(INFINITY);
    }
    for (Index strip = 0; strip < kWordBits; strip += kStrip * kLanes<T>) {
      Vector<T> z[Count][kStrip];
      for_each_sum<Count>([&](int p, int s) { z[p][s] = splat<T>(-rows[p][d]); });
      add_features<T, Count>(z, panel + strip, rows, 0, d);
      BEOSKIT_UNROLL
      for (int p = 0; p < Count; ++p) {
        Vector<T> nearest = in_register(least)[p];
        BEOSKIT_UNROLL
        for (int s = 0; s < kStrip; ++s) {
          put_bits<T>(above[group[p]], strip + s * kLanes<T>, sign_bits<T>(z[p][s]));
          nearest = lesser_size<T>(z[p][s], nearest);
        }
        least[p] = nearest;
      }
    }
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) {
      above[group[p]] = ~above[group[p]];
      // A band that is infinite or NaN, as near overflow, leaves every lane in doubt.
      const Vector<T> band = splat(planes.filters[group[p]].band(radius));
      places[unsure] = static_cast<int>(group[p]);
      unsure += greater_bits<T>(least[p], band) == low_bits(kLanes<T>) ? 0 : 1;
    }
  };
  for_each_group(FirstPlanes{planes.count}, take);
  return {places, unsure};
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
