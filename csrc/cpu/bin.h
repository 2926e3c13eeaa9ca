// The bin kernel, for many thresholds on each direction: every point is added to one bin, and
// running sums over the bins give both sides of every threshold.
#pragma once

#include "common/ladder.h"
#include "cpu/buffer.h"
#include "cpu/project.h"
#include "cpu/side_means.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Finds the bins of points along one direction.
template <class T>
class BinFinder {
 public:
  BinFinder(const Ladder<T>& ladder, const double* thresholds, Index levels)
      : band_(ladder.band), last_cell_(static_cast<T>(kCellsForLevel * levels)) {
    T* rungs = padded_rungs_ + 1;
    for (Index j = 0; j < levels; ++j) rungs[j] = ladder.rung(thresholds[j]);
    rungs[-1] = -INFINITY;
    rungs[levels] = rungs[levels + 1] = INFINITY;
    lowest_ = rungs[0];
    cells_in_unit_ = last_cell_ / (rungs[levels - 1] - lowest_);

    const Index cells = kCellsForLevel * levels + 1;
    std::memset(rungs_before_, 0, static_cast<std::size_t>(cells + 1) * sizeof(int));
    for (Index j = 0; j < levels; ++j) ++rungs_before_[cell(rungs[j]) + 1];
    for (Index c = 1; c < cells; ++c) rungs_before_[c] += rungs_before_[c - 1];
  }

  // Calls exact(i) for the points whose bin the filter's values z do not settle.
  template <class Exact>
  void find(const T* z, Index count, int* bins, const Exact& exact) const {
    const T* rungs = padded_rungs_ + 1;
    const T band = band_;
    for (Index i = 0; i < count; ++i) bins[i] = cell(z[i]);
    for (Index i = 0; i < count; ++i) {
      Index below = rungs_before_[bins[i]];
      below += z[i] > rungs[below] ? 1 : 0;
      while (z[i] > rungs[below]) ++below;
      const bool is_clear = z[i] - rungs[below - 1] > band && rungs[below] - z[i] > band;
      bins[i] = static_cast<int>(is_clear ? 2 * below : exact(i));
    }
  }

 private:
  // Never decreases with z, and is 0 for NaN.
  BEOSKIT_INLINE int cell(T z) const {
    const T position = (z - lowest_) * cells_in_unit_;
    const T clamped = position > 0 ? position : 0;
    return static_cast<int>(clamped < last_cell_ ? clamped : last_cell_);
  }

  T band_;
  T last_cell_;
  T lowest_;
  T cells_in_unit_;
  T padded_rungs_[kMostLevels + 3];
  int rungs_before_[kCellsForLevel * kMostLevels + 2];
};

// One thread's work space, for as many directions as the projection holds in registers.
template <class T>
class GridTile {
 public:
  explicit GridTile(const HalfspaceJob<T>& job)
      : job_(job),
        points_{job.points},
        most_bins_(2 * lesser(job.levels, kMostLevels) + 1),
        units_(kRegisterPlanes * points_.d),
        z_(kRegisterPlanes * kSlabSize),
        slab_rows_(most_bins_ * points_.stride()),
        tallies_(kRegisterPlanes * most_bins_),
        sums_(kRegisterPlanes * most_bins_ * points_.d),
        running_(2 * points_.d) {
    units_.clear();
    slab_rows_.clear();
  }

  // Measures directions [first, last) at up to kMostLevels thresholds, from `level` on.
  void measure(Team& team, Index first, Index last, Index level) {
    const Index d = points_.d;
    first_ = first;
    level_ = level;
    levels_ = lesser(kMostLevels, job_.levels - level);
    tallies_.clear();
    for (Index p = 0; p < last - first; ++p) {
      const Axis axis = find_axis(points_, direction(p), units_.data() + p * d);
      ladders_[p] = Ladder<T>::of(axis, points_.extent(), d, filter_error<T>(d));
    }
    for (Index start = 0; start < points_.n; start += kSlabSize) {
      if (team.cancelled()) return;
      const Index size = lesser(kSlabSize, points_.n - start);
      project(start, size);
      for (Index p = 0; p < last - first; ++p) add_slab(p, start, size);
    }
    for (Index p = 0; p < last - first; ++p) finish_direction(p);
  }

 private:
  struct Tally {
    Index count;
    double z;
  };

  const T* direction(Index p) const { return job_.directions + (first_ + p) * points_.d; }
  Index first_result(Index p) const { return (first_ + p) * job_.levels + level_; }
  double* sum(Index p, Index bin) const { return &sums_[(p * most_bins_ + bin) * points_.d]; }

  void project(Index start, Index size) const {
    const Filter<T> no_offsets[kRegisterPlanes] = {};
    for (Index i = 0; i < size; i += kStrip * kLanes<T>) {
      Vector<T> z[kRegisterPlanes][kStrip];
      const T* panel = points_.panel((start + i) / kWordBits) + i % kWordBits;
      evaluate_filters<T, kRegisterPlanes>(z, panel, units_.data(), no_offsets, points_.d);
      BEOSKIT_UNROLL
      for (int p = 0; p < kRegisterPlanes; ++p) {
        BEOSKIT_UNROLL
        for (int s = 0; s < kStrip; ++s) store(&z_[p * kSlabSize + i + s * kLanes<T>], z[p][s]);
      }
    }
  }

  void add_slab(Index p, Index start, Index size) const {
    const Index d = points_.d;
    const Index stride = points_.stride();
    const T* z = &z_[p * kSlabSize];
    const double* thresholds = job_.thresholds + first_result(p);
    int bins[kSlabSize];
    BinFinder<T>(ladders_[p], thresholds, levels_).find(z, size, bins, [&](Index i) {
      return exact_bin(direction(p), points_.row(start + i), d, thresholds, levels_);
    });

    Tally* tallies = &tallies_[p * most_bins_];
    T* const rows = slab_rows_.data();
    const T* point = points_.centred(start);
    for (Index i = 0; i < size; ++i, point += stride) {
      T* row = rows + bins[i] * stride;
      for (Index j = 0; j <= d; j += kLanes<T>) store(row + j, load(row + j) + load(point + j));
      tallies[bins[i]].z += z[i];
    }
    for (Index bin = 0; bin <= 2 * levels_; ++bin) {
      T* row = rows + bin * stride;
      if (row[d] == 0) continue;  // the points' last entries are -1, so this counts them
      double* total = sum(p, bin);
      const bool is_first = tallies[bin].count == 0;
      for (Index j = 0; j < d; ++j) total[j] = is_first ? row[j] : total[j] + row[j];
      tallies[bin].count -= static_cast<Index>(row[d]);
      for (Index j = 0; j <= d; j += kLanes<T>) store(row + j, Vector<T>{});
    }
  }

  void finish_direction(Index p) const {
    Side sides[kMostLevels][2];
    for (int s = 0; s < 2; ++s) sweep(p, s, sides);
    for (Index j = 0; j < levels_; ++j) store_halfspace(job_, first_result(p) + j, sides[j]);
  }

  // Gathers side s of every threshold from its own end, so that no side is a difference.
  void sweep(Index p, int s, Side (*sides)[2]) const {
    const Index d = points_.d;
    double* running = running_.data();
    running_.clear();
    Tally passed{};
    for (Index step = 0; step < 2 * levels_; ++step) {
      const Index bin = s == 0 ? 2 * levels_ - step : step;
      if (bin % 2 == 1) {
        const Index q = first_result(p) + bin / 2;
        Side& side = sides[bin / 2][s];
        side =
            side_beyond(s, passed.count, passed.z, ladders_[p].axis.position(job_.thresholds[q]));
        find_mean(job_, 2 * q + s, running, running + d, side);
      }
      const Tally& tally = tallies_[p * most_bins_ + bin];
      if (tally.count == 0) continue;
      passed = {passed.count + tally.count, passed.z + tally.z};
      const double* total = sum(p, bin);
      for (Index j = 0; j < d; ++j) running[j] += total[j];
    }
  }

  HalfspaceJob<T> job_;
  Packed<T> points_;
  Index most_bins_;
  Index first_ = 0;
  Index level_ = 0;
  Index levels_ = 0;
  Ladder<T> ladders_[kRegisterPlanes] = {};
  Buffer<T> units_;
  Buffer<T> z_;
  Buffer<T> slab_rows_;  // zero between slabs
  Buffer<Tally> tallies_;
  Buffer<double> sums_;  // of the centred points; unset where a bin is empty
  Buffer<double> running_;
};

template <class T>
void measure_grid(Team& team, const HalfspaceJob<T>& job) {
  const Index passes = ceil_div(job.levels, kMostLevels);
  const Index cost = job.count * passes * (job.points.n + 8 * kMostLevels) * (job.points.d + 64);
  team.run(ceil_div(job.count, kRegisterPlanes) * passes, cost, [&](Tasks& tasks) {
    GridTile<T> tile(job);
    for (Index task = 0; tasks.next(task);) {
      const Index first = task / passes * kRegisterPlanes;
      tile.measure(team, first, lesser(first + kRegisterPlanes, job.count),
                   task % passes * kMostLevels);
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
