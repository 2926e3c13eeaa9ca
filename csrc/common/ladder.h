// Many thresholds on one direction, and the bins that they sort points into.
//
// Bin 2j holds the points strictly between thresholds j - 1 and j, and bin 2j + 1 those that tie
// with threshold j. So the bins above 2j + 1 are its upper side, and those below it its lower.
#pragma once

#include "common/sides.h"

namespace beoskit {

// How many of the ascending `values` are less than `value`.
template <class T>
BEOSKIT_SHARED Index count_below(const T* values, Index size, T value) {
  Index below = 0;
  for (; size > 1; size -= size / 2) below += values[below + size / 2 - 1] < value ? size / 2 : 0;
  return below + (values[below] < value ? 1 : 0);
}

// The bin of the filter's value z, or -1 if z is within the band of a rung.
template <class T>
BEOSKIT_SHARED Index clear_bin(const T* rungs, Index levels, T z, T band) {
  const Index below = count_below(rungs, levels, z);
  const bool is_clear =
      (below == 0 || z - rungs[below - 1] > band) && (below == levels || rungs[below] - z > band);
  return is_clear ? 2 * below : -1;
}

// The bin of a point whose `side_value` from a threshold of zero is `value`.
BEOSKIT_SHARED Index bin_of_value(double value, const double* thresholds, Index levels) {
  const Index below = count_below(thresholds, levels, value);
  return 2 * below + (below < levels && thresholds[below] == value ? 1 : 0);
}

// The definition of a point's bin.
template <class T>
BEOSKIT_SHARED Index exact_bin(const T* u, const T* x, Index d, const double* thresholds,
                               Index levels) {
  return bin_of_value(side_value(u, x, d, 0), thresholds, levels);
}

// Where the thresholds of a direction fall on its filter's axis.
template <class T>
struct Ladder {
  Axis axis;
  double reach;  // no point gets more than half as far along the axis
  T band;        // a point further than this from a rung is on the side of it that it seems

  BEOSKIT_SHARED static Ladder of(const Axis& axis, const Extent& extent, Index d,
                                  double relative_error) {
    const double reach = 2 * extent.radius;
    const Hyperplane furthest{axis.norm, axis.norm * (extent.centre_norm + reach),
                              axis.norm * reach, axis.scale};
    const Filter<T> filter = make_filter<T>(furthest, extent, d, relative_error);
    return {axis, reach, filter.band(static_cast<T>(extent.radius))};
  }

  // A threshold beyond the data is moved in, so that one band serves them all.
  BEOSKIT_SHARED T rung(double t) const {
    const double offset = axis.position(t);
    return static_cast<T>(offset > reach ? reach : (offset < -reach ? -reach : offset));
  }
};

}  // namespace beoskit
