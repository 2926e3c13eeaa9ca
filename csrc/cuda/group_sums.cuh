// The sums of each group of points above each hyperplane, from the mask of the projection.
#pragma once

#include "common/formulas.h"
#include "cuda/forward.cuh"

namespace beoskit::cuda {

// A thread sums one strip of columns for one neuron and one group. A warp's threads differ in the
// neuron alone, so they read neighbouring words and the same points.
template <class T>
BEOSKIT_TILE_KERNEL(3) void sum_groups(GroupSumsJob<T> job, Mask mask) {
  const Packed<T> points{job.points};
  const Index k = thread_item() % mask.rows;
  const Index g = thread_item() / mask.rows % job.groups;
  const Index first = thread_item() / mask.rows / job.groups * kStripColumns;
  if (first > points.d) return;

  const T* columns[kStripColumns];
  BEOSKIT_UNROLL
  for (int c = 0; c < kStripColumns; ++c) columns[c] = points.column(lesser(first + c, points.d));
  double totals[kStripColumns] = {};
  Index count = 0;
  const Index end = ceil_div((g + 1) * job.group_size(), kWordBits);
  for (Index block = g * job.group_size() / kWordBits; block < end; ++block) {
    const Word word = mask.block(block)[k] & job.members(g, block);
    count += __popcll(word);
    T sums[kStripColumns] = {};
    BEOSKIT_UNROLL_BY_FOUR
    for (int bit = 0; bit < kWordBits; ++bit) {
      if ((word >> bit & 1) == 0) continue;
      BEOSKIT_UNROLL
      for (int c = 0; c < kStripColumns; ++c) sums[c] += columns[c][block * kWordBits + bit];
    }
    BEOSKIT_UNROLL
    for (int c = 0; c < kStripColumns; ++c) totals[c] += sums[c];
  }

  const double share = 1 / static_cast<double>(job.group_size());
  BEOSKIT_UNROLL
  for (int c = 0; c < kStripColumns; ++c) {
    const Index j = first + c;
    if (j > points.d) continue;
    const double centre = j < points.d ? points.centre()[j] : 0;
    job.sum(k, j, g) =
        static_cast<T>(share * uncentre(totals[c], -static_cast<double>(count), centre));
  }
}

template <class T>
void run(Stream& stream, const GroupSumsJob<T>& job) {
  const Packed<T> points{job.points};
  const Index width = job.theta.width;
  const Mask mask{stream.scratch<Word>(points.blocks() * width), width, points.n};
  project(stream, start_forward<T>(stream, points, job.theta), mask);
  stream.launch(sum_groups<T>, blocks_of_threads(points.strips() * job.groups * width), job, mask);
}

}  // namespace beoskit::cuda
