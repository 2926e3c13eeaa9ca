// The project kernel: one block of 64 points against a run of hyperplanes.
//
// The projections stay in registers. A Sink takes what it needs of them:
//   add(k, lane, z, band)          the filter's values for the points from `lane` on
//   add_rechecked(k, value)        `side_value` of a point that fell inside the band
//   store(k, above, below)         the final sides of the block
#pragma once

#include "common/sides.h"
#include "cpu/packed.h"
#include "cpu/simd.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// A term of the filter's sum is rounded once as a product, then once in each addition.
template <class T>
double filter_error(Index d) {
  const Index roundings = 1 + lesser(d, kFeatureChunk) + ceil_div(d, kFeatureChunk);
  return static_cast<double>(roundings) * Precision<T>::kRoundoff;
}

// Vectors of points held against each of the hyperplanes in registers.
constexpr int kStrip = kRegisters / 8;

template <int Count, class Body>
BEOSKIT_INLINE void for_each_sum(const Body& body) {
  BEOSKIT_UNROLL
  for (int p = 0; p < Count; ++p) {
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrip; ++s) body(p, s);
  }
}

template <class T, int Count>
BEOSKIT_INLINE void add_features(Vector<T> (&z)[Count][kStrip], const T* panel, const T* scaled,
                                 Index d, Index first) {
  const Index last = lesser(first + kFeatureChunk, d);
  for (Index j = first; j < last; ++j) {
    Vector<T> x[kStrip];
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrip; ++s) x[s] = load(panel + j * kWordBits + s * kLanes<T>);
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) {
      BEOSKIT_UNROLL
      for (int s = 0; s < kStrip; ++s) z[p][s] += x[s] * scaled[p * d + j];
    }
  }
}

template <class T, int Count>
BEOSKIT_INLINE void evaluate_filters(Vector<T> (&z)[Count][kStrip], const T* panel, const T* scaled,
                                     const Filter<T>* filters, Index d) {
  // The chunks before the last add up in memory, so that only one set of sums needs registers.
  Vector<T> earlier[Count][kStrip];
  for_each_sum<Count>([&](int p, int s) { z[p][s] = splat<T>(-filters[p].offset); });
  for (Index first = 0;; first += kFeatureChunk) {
    add_features<T, Count>(z, panel, scaled, d, first);
    if (first > 0)
      for_each_sum<Count>([&](int p, int s) { z[p][s] += in_register(earlier)[p][s]; });
    if (first + kFeatureChunk >= d) return;
    for_each_sum<Count>([&](int p, int s) {
      earlier[p][s] = z[p][s];
      z[p][s] = Vector<T>{};
    });
  }
}

template <int Count, class T, class Sink>
BEOSKIT_INLINE void project_planes(const Packed<T>& points, Index block, const Planes<T>& planes,
                                   Index first, Sink& sink) {
  const Index d = points.d;
  const T radius = points.radii()[block];
  Word above[Count] = {};
  Word below[Count] = {};
  for (Index strip = 0; strip < kWordBits; strip += kStrip * kLanes<T>) {
    Vector<T> z[Count][kStrip];
    evaluate_filters<T, Count>(z, points.panel(block) + strip, planes.scaled + first * d,
                               planes.filters + first, d);
    BEOSKIT_UNROLL
    for (int p = 0; p < Count; ++p) {
      const Vector<T> band = splat<T>(planes.filters[first + p].band(radius));
      BEOSKIT_UNROLL
      for (int s = 0; s < kStrip; ++s) {
        const Index lane = strip + s * kLanes<T>;
        put_bits<T>(above[p], lane, greater_bits<T>(z[p][s], band));
        put_bits<T>(below[p], lane, greater_bits<T>(-band, z[p][s]));
        sink.add(first + p, lane, z[p][s], band);
      }
    }
  }

  const Word present = low_bits(points.n - block * kWordBits);
  for (int p = 0; p < Count; ++p) {
    const Index k = first + p;
    for (Word unsure = present & ~(above[p] | below[p]); unsure != 0; unsure &= unsure - 1) {
      const Index lane = lowest_bit(unsure);
      const double value = side_value(
          planes.directions + k * d, points.row(block * kWordBits + lane), d, planes.thresholds[k]);
      above[p] |= Word{value > 0} << lane;
      below[p] |= Word{value < 0} << lane;
      sink.add_rechecked(k, value);
    }
    sink.store(k, above[p], below[p]);
  }
}

template <class T, class Sink>
BEOSKIT_INLINE void project_block(const Packed<T>& points, Index block, const Planes<T>& planes,
                                  Index first, Index last, Sink& sink) {
  for (; first + kRegisterPlanes <= last; first += kRegisterPlanes) {
    project_planes<kRegisterPlanes>(points, block, planes, first, sink);
  }
  for (; first < last; ++first) project_planes<1>(points, block, planes, first, sink);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
