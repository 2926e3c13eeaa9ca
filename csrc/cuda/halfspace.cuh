// Halfspace statistics: one projection and one mask product for each group of directions.
#pragma once

#include "cuda/bin.cuh"
#include "cuda/directions.cuh"
#include "cuda/fixed_point.cuh"

namespace beoskit::cuda {

// A block keeps its hyperplanes in cache, and takes every `shares`-th block of the points. The mask
// gets the upper sides, and then the ties in float32 or the lower sides in float64.
template <class T>
BEOSKIT_TILE_KERNEL(kOnTensorCores<T> && !kIsBlackwell ? 3 : 2) void project_sides(Directions<T> group, Mask mask, Index shares) {
  const ReadyPlanes<T> planes{group.given(0), group.job.thresholds + group.first, group.units,
                              group.filters, group.count};
  for (Index block = blockIdx.x % shares; block < group.points.blocks(); block += shares) {
    const Projection<T, kPartsForSides> tile(group.points, block, planes, blockIdx.x / shares);
    const Sides sides = tile.sides();
    tile.store(sides.above, mask);
    tile.store(kOnTensorCores<T> ? sides.tied : sides.below, mask, group.count);
    for (int r = 0; r < kLaneRows && sides.tied != 0; ++r) {
      if ((sides.tied >> r * kLanePoints & 0xFFFF) != 0)
        atomicOr(group.has_ties + tile.plane(r), 1);
    }
  }
}

template <class T>
void project_group(Stream& stream, const Directions<T>& group, Mask& mask) {
  const Index tiles = ceil_div(group.count, kTileRows);
  const Index shares = greater(shares_to_fill(tiles, group.points.blocks()),
                               ceil_div(group.points.blocks(), kMostBlocksInTurn));
  mask.rows = 2 * group.count;
  stream.launch(project_sides<T>, tiles * shares, group, mask, shares);
  stream.pace(2 * tiles * kTileRows * group.points.n * (group.points.d + 8));
}

inline void measure_planes(Stream& stream, const HalfspaceJob<float>& job) {
  const Packed<float> points{job.points};
  const Index words = points.blocks();
  const Index columns = points.d + 1;
  const Index size =
      group_size(job, 16 * (words + ceil_div(words, kMostExactSplitWords) * columns));
  ExactSides sides{points, {stream.scratch<Word>(words * 2 * size), 2 * size, points.n}, {}, 0, {}};
  const Index wanted = shares_to_fill(sides.tiles(), ceil_div(words, kLeastSplitWords));
  sides.split_words = lesser(ceil_div(words, wanted), kMostExactSplitWords);
  const Index splits = ceil_div(words, sides.split_words);
  sides.sums = {stream.scratch<Index>(splits * 2 * size * columns), splits, 0, columns};

  for_groups(stream, job, size, [&](const Directions<float>& group) {
    project_group(stream, group, sides.mask);
    sides.has_ties = group.has_ties;
    sides.sums.rows = sides.mask.rows;
    stream.launch(sum_exactly, 2 * splits * sides.tiles(), sides);
    finish(stream, group, sides);
  });
}

// In floating point the total less one side would cancel, so both sides are summed.
inline void measure_planes(Stream& stream, const HalfspaceJob<double>& job) {
  const Packed<double> points{job.points};
  const auto terms = Terms<double>::allocate(stream, points.n, points.d + 1);
  Product<double> product{{nullptr, 0, points.n}, terms, kHalfspaceSplitWords, false};
  const Index size = group_size(job, 16 * (points.blocks() + product.splits() * terms.columns));
  product.mask = {stream.scratch<Word>(points.blocks() * 2 * size), 2 * size, points.n};
  BothSides sides{Sums<double>::allocate(stream, product)};
  write(stream, WeightedPoints<double>{points, nullptr}, terms);

  for_groups(stream, job, size, [&](const Directions<double>& group) {
    project_group(stream, group, product.mask);
    sides.sums.rows = product.mask.rows;
    multiply(stream, product, sides.sums);
    finish(stream, group, sides);
  });
}

template <class T>
void run(Stream& stream, const HalfspaceJob<T>& job) {
  if (job.levels > 1) return measure_grid(stream, job);
  measure_planes(stream, job);
}

}  // namespace beoskit::cuda
