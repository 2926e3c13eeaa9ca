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

// Four lanes share each direction, and a warp takes 16.
template <class T>
BEOSKIT_KERNEL void prepare_directions(Directions<T> group) {
  const Index first = 16 * warp_item();
  if (first >= group.count) return;
  const Index d = group.points.d;
  const T* centre = group.points.centre();
  Scaled<T> units[2];
  BEOSKIT_UNROLL
  for (int r = 0; r < 2; ++r) {
    const Index q = first + lane() / 4 + 8 * r;
    const T* u = group.given(lesser(q, group.count - 1));
    const double norm = warp_norm(u, d, 4);
    const Axis axis = Axis::of(u, centre, d, norm, warp_dot(u, centre, d, 4));
    units[r] = {u, axis.scale};
    if (q >= group.count || lane() % 4 > 0) continue;
    group.axes[q] = axis;
    group.filters[q] = make_filter<T>(axis.plane(group.job.thresholds[group.first_result(q)]),
                                      group.points.extent(), d, filter_error<T, kPartsForSides>(d));
    group.has_ties[q] = 0;
  }
  put_planes(group.units, first, units, d);
}

// The first half of the rows are upper sides, and the second half lower.
struct BothSides {
  Sums<double> sums;

  BEOSKIT_DEVICE double at(Index h, int s, Index j) const {
    return sums.at(s * sums.rows / 2 + h, j);
  }
};

// `width` lanes share each hyperplane. sums.at(h, s, j) is column j of the sum of [x - centre, -1]
// over side s of hyperplane h.
template <class T, class SideSums>
BEOSKIT_TILE_KERNEL(5) void finish_halfspaces(Directions<T> group, SideSums sums, int width) {
  const Index h = lesser(thread_item() / width, group.count * group.levels - 1);
  const bool is_spare = h < thread_item() / width;
  const Index q = h / group.levels;
  const Index d = group.points.d;
  const Index result = group.first_result(q) + h % group.levels;
  const Axis axis = group.axes[q];
  const double counts[2] = {-sums.at(h, 0, d), -sums.at(h, 1, d)};
  const double shares[2] = {counts[0] > 0 ? 1 / counts[0] : nan(""),
                            counts[1] > 0 ? 1 / counts[1] : nan("")};
  double positions[2] = {};
  double mean_squares[2] = {};
  BEOSKIT_DO_NOT_UNROLL
  for (Index j = lane() % width; j < d && !is_spare; j += width) {
    const double unit = group.given(q)[j] * axis.scale;
    const double centre = group.points.centre()[j];
    const double of_sides[2] = {sums.at(h, 0, j), sums.at(h, 1, j)};
    BEOSKIT_UNROLL
    for (int s = 0; s < 2; ++s) {
      const double mean = centre + of_sides[s] * shares[s];
      positions[s] += unit * of_sides[s];
      mean_squares[s] += mean * mean;
      if (group.job.means != nullptr)
        group.job.means[(2 * result + s) * d + j] = static_cast<T>(mean);
    }
  }
  Side sides[2];
  BEOSKIT_UNROLL
  for (int s = 0; s < 2; ++s) {
    sides[s] = side_beyond(s, static_cast<Index>(counts[s]), warp_sum(positions[s], width),
                           axis.position(group.job.thresholds[result]));
    sides[s].mean_square = warp_sum(mean_squares[s], width);
  }
  if (lane() % width == 0 && !is_spare) store_halfspace(group.job, result, sides);
}

template <class T, class SideSums>
void finish(Stream& stream, const Directions<T>& group, const SideSums& sums) {
  const Index wanted = greater(ceil_div(group.points.d, kFeaturesForLane),
                               ceil_div(group.points.blocks(), kWordsForLane));
  int width = kLeastLanesForPlane;
  while (width < lesser(wanted, kWarpSize)) width *= 2;
  stream.launch(finish_halfspaces<T, SideSums>,
                blocks_of_threads(width * group.count * group.levels), group, sums, width);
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
    stream.launch(prepare_directions<T>, blocks_of_threads(2 * group.count), group);
    measure(group);
  }
}

}  // namespace beoskit::cuda
