// Halfspace statistics: one projection and one mask product for each group of directions. The
// product takes both sides, which costs tensor cores less than it would to tell ties apart.
#pragma once

#include "cuda/bin.cuh"
#include "cuda/directions.cuh"

namespace beoskit::cuda {

template <class T>
BEOSKIT_TILE_KERNEL(T) void project_sides(Directions<T> group, Mask mask) {
  const Index blocks = group.points.blocks();
  const Planes<T> planes{group.given(0), group.job.thresholds + group.first, group.units,
                         group.filters};
  Projection<T> tile(group.points, blockIdx.x % blocks, blockIdx.x / blocks * kTilePlanes,
                     group.count);
  tile.evaluate(planes.scaled, planes.filters);
  const Sides sides = tile.sides(planes);
  tile.store(sides.above, mask, 2, 0);
  tile.store(sides.below, mask, 2, 1);
}

template <class T>
void run(Stream& stream, const HalfspaceJob<T>& job) {
  if (job.levels > 1) return measure_grid(stream, job);
  const Packed<T> points{job.points};
  Product<T> product{
      {nullptr, 0, points.n}, weighted_points<T>(points, nullptr), kHalfspaceSplitWords};
  const Index row_bytes =
      points.blocks() * Index{sizeof(Word)} + product.splits() * (points.d + 1) * Index{sizeof(T)};
  const Index size = group_size(job, 2 * row_bytes);
  product.mask = {stream.scratch<Word>(points.blocks() * 2 * size), 2 * size, points.n};
  auto sums = Sums<T>::allocate(stream, product);

  for_groups(stream, job, size, [&](const Directions<T>& group) {
    product.mask.rows = sums.rows = 2 * group.count;
    stream.launch(project_sides<T>, points.blocks() * ceil_div(group.count, kTilePlanes), group,
                  product.mask);
    multiply(stream, product, sums);
    stream.launch(finish_halfspaces<T, T>, blocks_of_warps(group.count), group, sums);
    stream.pace(2 * round_up(group.count, kTilePlanes) * points.n * (points.d + 8));
  });
}

}  // namespace beoskit::cuda
