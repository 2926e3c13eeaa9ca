// What both ways of measuring halfspaces begin and end with.
#pragma once

#include "cpu/planes.h"
#include "cpu/reductions.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Writes u / |u| to the padded row `unit`.
template <class T>
BEOSKIT_INLINE Axis find_axis(const Packed<T>& points, const T* u, T* unit) {
  const Index d = points.d;
  const Axis axis = Axis::of<T>(u, points.centre(), d, norm(u, d), dot<T>(u, points.centre(), d));
  fill_plane_row(points, u, axis.scale, unit);
  return axis;
}

// Returns |mean|^2 of a side from the sum of its centred points, and stores the mean at `index` of
// job.means. Any entries past the first d must add nothing.
template <class T, class C>
BEOSKIT_INLINE double find_mean(const HalfspaceJob<T>& job, Index index, Index count,
                                const double* sum, const C* centre, Index size) {
  const double share = count > 0 ? 1 / static_cast<double>(count) : NAN;
  Vector<double> squares{};
  Index j = 0;
  for (; j + kLanes<double> <= size; j += kLanes<double>) {
    const Vector<double> mean = load_wide(centre + j) + load(sum + j) * share;
    squares += mean * mean;
  }
  if (j < size) {
    const Vector<double> mean =
        load_wide_part(centre + j, size - j) + load_wide_part(sum + j, size - j) * share;
    squares += mean * mean;
  }
  for (j = 0; job.means != nullptr && j < job.points.d; ++j) {
    job.means[index * job.points.d + j] = static_cast<T>(centre[j] + sum[j] * share);
  }
  return sum_lanes<double>(squares);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
