// What both ways of measuring halfspaces begin and end with, for one group of directions.
#pragma once

#include "cuda/mask_product.cuh"
#include "cuda/project.cuh"

namespace beoskit::cuda {

template <class T>
struct Directions {
  HalfspaceJob<T> job;
  Packed<T> points;
  Index first;  // the group, within the job
  Index count;
  Index level;  // the run of thresholds being measured
  Index levels;
  Axis* axes;
  Operand<T> units;
  Filter<T>* filters;  // for the sides of each direction's first threshold
  unsigned* has_ties;  // with that threshold

  BEOSKIT_DEVICE const T* given(Index q) const { return job.directions + (first + q) * points.d; }
  BEOSKIT_DEVICE Index first_result(Index q) const { return (first + q) * job.levels + level; }
};

template <class T>
BEOSKIT_KERNEL void prepare_directions(Directions<T> group) {
  const Index q = warp_item();
  if (q >= group.count) return;
  const Index d = group.points.d;
  const T* u = group.given(q);
  const T* centre = group.points.centre();
  const double norm = warp_norm(u, d);
  const Axis axis = Axis::of(u, centre, d, norm, warp_dot(u, centre, d));
  put_plane(group.units, q, u, d, axis.scale);
  if (lane() > 0) return;
  group.axes[q] = axis;
  group.filters[q] = make_filter<T>(axis.plane(group.job.thresholds[group.first_result(q)]),
                                    group.points.extent(), d, filter_error<T, kPartsForSides>(d));
  group.has_ties[q] = 0;
}

// The first half of the rows are upper sides, and the second half lower.
struct BothSides {
  Sums<double> sums;

  BEOSKIT_DEVICE double at(Index h, int s, Index j) const {
    return sums.at(s * sums.rows / 2 + h, j);
  }
};

// sums.at(h, s, j) is column j of the sum of [x - centre, -1] over side s of hyperplane h.
template <class T, class SideSums>
BEOSKIT_KERNEL void finish_halfspaces(Directions<T> group, SideSums sums) {
  const Index h = warp_item();
  const Index q = h / group.levels;
  if (q >= group.count) return;
  const Index d = group.points.d;
  const Index result = group.first_result(q) + h % group.levels;
  const Axis axis = group.axes[q];
  Side sides[2];
  BEOSKIT_UNROLL
  for (int s = 0; s < 2; ++s) {
    const double count = -sums.at(h, s, d);
    const double share = count > 0 ? 1 / count : nan("");
    double positions = 0;
    double mean_square = 0;
    for (Index j = lane(); j < d; j += kWarpSize) {
      const double sum = sums.at(h, s, j);
      const double mean = group.points.centre()[j] + sum * share;
      positions += group.given(q)[j] * axis.scale * sum;
      mean_square += mean * mean;
      if (group.job.means != nullptr)
        group.job.means[(2 * result + s) * d + j] = static_cast<T>(mean);
    }
    sides[s] = side_beyond(s, static_cast<Index>(count), warp_sum(positions),
                           axis.position(group.job.thresholds[result]));
    sides[s].mean_square = warp_sum(mean_square);
  }
  if (lane() == 0) store_halfspace(group.job, result, sides);
}

// How many directions to take at once, if each needs this much scratch memory.
template <class T>
Index group_size(const HalfspaceJob<T>& job, Index bytes_each) {
  const Index fitting = kScratchBytes / (bytes_each + 8 * (Operand<T>::width(job.points.d) + 8));
  return lesser(job.count, greater(fitting, 1));
}

// Calls measure(group) on groups of at most `size` directions, once each is prepared.
template <class T, class Measure>
void for_groups(Stream& stream, const HalfspaceJob<T>& job, Index size, const Measure& measure) {
  Directions<T> group{job,
                      {job.points},
                      0,
                      0,
                      0,
                      1,
                      stream.scratch<Axis>(size),
                      allocate_operand<T>(stream, size, job.points.d),
                      stream.scratch<Filter<T>>(size),
                      stream.scratch<unsigned>(size)};
  for (; group.first < job.count; group.first += size) {
    group.count = lesser(size, job.count - group.first);
    stream.launch(prepare_directions<T>, blocks_of_warps(group.count), group);
    measure(group);
  }
}

}  // namespace beoskit::cuda
