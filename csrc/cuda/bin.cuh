// The bin kernel, for many thresholds on each direction: every point is added to one bin, and
// running sums over the bins give both sides of every threshold.
#pragma once

#include "common/ladder.h"
#include "cuda/directions.cuh"

namespace beoskit::cuda {

constexpr int kMostBins = 2 * kMostLevels + 1;
// A bin's members among this many points are 32 words of 32 bits.
constexpr int kBinSlab = 32 * 32;

template <class T>
struct Bins {
  T* z;  // (directions, points.stride())
  Index splits;
  double* sums;  // (directions, splits, bins, d + 1), of [x - centre, -1]
};

// Which of a slab's points are in each bin. Bits are set in any order and read in one, so that the
// sums need no floating-point atomics.
struct Members {
  unsigned words[kMostBins][32];
  unsigned used[kMostBins];  // a bit for each word that is not zero

  BEOSKIT_DEVICE void clear() {
    for (int bin = warp(); bin < kMostBins; bin += kWarps) words[bin][lane()] = 0;
    for (int bin = thread(); bin < kMostBins; bin += kThreads) used[bin] = 0;
  }

  BEOSKIT_DEVICE void add(Index bin, int point) {
    atomicOr(&words[bin][point / 32], 1U << (point % 32));
    atomicOr(&used[bin], 1U << (point / 32));
  }

  template <class Term>
  BEOSKIT_DEVICE double sum(Index bin, const Term& term) const {
    double total = 0;
    for (unsigned left = used[bin]; left != 0; left &= left - 1) {
      const int word = __ffs(static_cast<int>(left)) - 1;
      for (unsigned bits = words[bin][word]; bits != 0; bits &= bits - 1) {
        total += term(32 * word + __ffs(static_cast<int>(bits)) - 1);
      }
    }
    return total;
  }
};

template <class T>
BEOSKIT_TILE_KERNEL(2) void project_positions(Directions<T> group, Bins<T> bins) {
  const Index blocks = group.points.blocks();
  const ReadyPlanes<T> planes{nullptr, nullptr, group.units, nullptr, group.count};
  const Projection<T> tile(group.points, blockIdx.x % blocks, planes, blockIdx.x / blocks);
  BEOSKIT_UNROLL
  for (int p = 0; p < kLaneRows; ++p) {
    if (!tile.has_plane(p)) continue;
    BEOSKIT_UNROLL
    for (int i = 0; i < kLanePoints; ++i)
      bins.z[tile.plane(p) * group.points.stride() + tile.point(i)] = tile.z[p][i];
  }
}

// A block takes one direction, and every `splits`-th slab of the points.
template <class T>
BEOSKIT_KERNEL void fill_bins(Directions<T> group, Bins<T> bins) {
  BEOSKIT_BLOCK_MEMORY(members, Members);
  BEOSKIT_BLOCK_MEMORY(rungs, T[kMostLevels]);
  const Packed<T>& points = group.points;
  const Index d = points.d;
  const Index levels = group.levels;
  const Index q = blockIdx.x / bins.splits;
  const Index first = blockIdx.x % bins.splits * kBinSlab;
  const Index entries = (2 * levels + 1) * (d + 1);
  const double* thresholds = group.job.thresholds + group.first_result(q);
  const auto ladder = Ladder<T>::of(group.axes[q], points.extent(), d, filter_error<T>(d));
  if (thread() < levels) rungs[thread()] = ladder.rung(thresholds[thread()]);

  for (Index start = first; start < points.n; start += bins.splits * kBinSlab) {
    __syncthreads();
    members.clear();
    __syncthreads();
    for (int i = thread(); i < lesser(kBinSlab, points.n - start); i += kThreads) {
      Index bin = clear_bin<T>(rungs, levels, bins.z[q * points.stride() + start + i], ladder.band);
      if (bin < 0) bin = exact_bin(group.given(q), points.row(start + i), d, thresholds, levels);
      members.add(bin, i);
    }
    __syncthreads();
    for (Index e = thread(); e < entries; e += kThreads) {
      const Index j = e % (d + 1);
      const double centre = j < d ? points.centre()[j] : 0;
      const double sum = members.sum(
          e / (d + 1), [&](int i) { return j < d ? points.row(start + i)[j] - centre : -1; });
      double& total = bins.sums[blockIdx.x * entries + e];
      total = start == first ? sum : total + sum;
    }
  }
}

// A thread gathers one column of one side of every threshold, from that side's own end.
template <class T>
BEOSKIT_KERNEL void sweep_bins(Directions<T> group, Bins<T> bins, Sums<double> sides) {
  const Index j = thread_item() % sides.columns;
  const Index s = thread_item() / sides.columns % 2;
  const Index q = thread_item() / sides.columns / 2;
  if (q >= group.count) return;
  const Index levels = group.levels;
  const Sums<double> of_bins{bins.sums, bins.splits, 2 * levels + 1, sides.columns};
  double running = 0;
  for (Index step = 0; step < 2 * levels; ++step) {
    const Index bin = s == 0 ? 2 * levels - step : step;
    if (bin % 2 == 1)
      sides.data[((s * group.count + q) * levels + bin / 2) * sides.columns + j] = running;
    running += of_bins.at(bin, j, q);
  }
}

template <class T>
void measure_grid(Stream& stream, const HalfspaceJob<T>& job) {
  const Packed<T> points{job.points};
  const Index columns = points.d + 1;
  const Index splits = lesser(ceil_div(points.n, Index{4} * kBinSlab), kMostBinSplits);
  const Index entries = (2 * lesser(job.levels, kMostLevels) + 1) * columns;
  const Index size = group_size(
      job, points.stride() * Index{sizeof(T)} + (splits + 1) * entries * Index{sizeof(double)});
  const Bins<T> bins{stream.scratch<T>(size * points.stride()), splits,
                     stream.scratch<double>(size * splits * entries)};
  Sums<double> sides{stream.scratch<double>(size * entries), 1, 0, columns};

  for_groups(stream, job, size, [&](Directions<T> group) {
    stream.launch(project_positions<T>, points.blocks() * ceil_div(group.count, kTileRows), group,
                  bins);
    for (; group.level < job.levels; group.level += kMostLevels) {
      group.levels = lesser(kMostLevels, job.levels - group.level);
      sides.rows = 2 * group.count * group.levels;
      stream.launch(fill_bins<T>, group.count * splits, group, bins);
      stream.launch(sweep_bins<T>, blocks_of_threads(2 * group.count * columns), group, bins,
                    sides);
      finish(stream, group, BothSides{sides});
      stream.pace(32 * group.count * (points.n + kBinSlab) * columns);
    }
  });
}

}  // namespace beoskit::cuda
