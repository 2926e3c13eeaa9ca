// What both ways of measuring halfspaces begin and end with.
#pragma once

#include "cpu/packed.h"
#include "cpu/reductions.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Writes u / |u| to `unit`.
template <class T>
BEOSKIT_INLINE Axis find_axis(const Packed<T>& points, const T* u, T* unit) {
  const Index d = points.d;
  const Axis axis = Axis::of<T>(u, points.centre(), d, norm(u, d), dot<T>(u, points.centre(), d));
  for (Index j = 0; j < d; ++j) unit[j] = static_cast<T>(u[j] * axis.scale);
  return axis;
}

// Finds side.mean_square from the sum of the side's centred points, and stores the mean at
// `index` of job.means. `mean` is work space, and may be `sum` itself.
template <class T>
BEOSKIT_INLINE void find_mean(const HalfspaceJob<T>& job, Index index, const double* sum,
                              double* mean, Side& side) {
  const Index d = job.points.d;
  const T* centre = Packed<T>{job.points}.centre();
  const double share = side.count > 0 ? 1 / static_cast<double>(side.count) : NAN;
  for (Index j = 0; j < d; ++j) mean[j] = centre[j] + sum[j] * share;
  side.mean_square = dot(mean, mean, d);
  if (job.means == nullptr) return;
  for (Index j = 0; j < d; ++j) job.means[index * d + j] = static_cast<T>(mean[j]);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
