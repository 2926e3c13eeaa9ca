// The bin kernel, for many thresholds on each direction: every point is added to one bin, and
// running sums over the bins give both sides of every threshold.
#pragma once

#include <algorithm>

#include "cpu/bin_lists.h"
#include "cpu/buffer.h"
#include "cpu/exact.h"
#include "cpu/project.h"
#include "cpu/reductions.h"
#include "cpu/row_sums.h"
#include "cpu/side_means.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// One thread's work space.
template <class T>
class GridTile {
 public:
  explicit GridTile(const HalfspaceJob<T>& job)
      : exact_(Packed<T>{job.points}),
        job_(job),
        points_{job.points},
        columns_(round_up(points_.d, kLanes<T>)),
        most_bins_(2 * lesser(job.levels, kMostLevels) + 1),
        together_(points_.d > kWidestPanel * kLanes<T> ? kBinDirections : 1),
        slot_stride_(points_.n > kSlabSize || together_ > 1 ? most_bins_ : 0),
        units_(kBinDirections * points_.stride()),
        z_(kBinDirections * kSlabSize),
        values_(kBinDirections * kSlabSize),
        lists_(most_bins_),
        places_(kBinDirections * kSlabSize),
        runs_(kBinDirections * most_bins_),
        slab_sum_(points_.stride()),
        tallies_(kBinDirections * most_bins_),
        sums_(((kBinDirections - 1) * slot_stride_ + most_bins_) * columns_),
        running_(columns_),
        centre_(columns_) {
    units_.clear();
    centre_.clear();
    for (Index j = 0; j < points_.d; ++j) centre_[j] = points_.centre()[j];
    // Where a sum takes in the -1 that follows each point, this cancels its mean.
    if (points_.d < columns_) centre_[points_.d] = 1;
  }

  // Measures directions [first, last) at up to kMostLevels thresholds, from `level` on.
  void measure(Team& team, Index first, Index last, Index level) {
    const Index d = points_.d;
    first_ = first;
    level_ = level;
    levels_ = lesser(kMostLevels, job_.levels - level);
    tallies_.clear();
    for (Index p = 0; p < last - first; ++p) {
      const Axis axis = find_axis(points_, direction(p), units_.data() + p * points_.stride());
      ladders_[p] = Ladder<T>::of(axis, points_.extent(), d, filter_error<T>(d));
      bands_[p] = band_by_radius(ladders_[p]);
    }
    for (Index start = 0; start < points_.n && !team.cancelled(); start += kSlabSize) {
      const Index size = lesser(kSlabSize, points_.n - start);
      project(last - first, start, size);
      has_values_ = false;
      for (Index group = 0; group < last - first; group += together_) {
        const Index end = lesser(group + together_, last - first);
        for (Index p = group; p < end; ++p) {
          sort_slab(p, last - first, start, size);
          keep_runs(p, start);
        }
        add_slab(group, end, start, size);
        for (Index p = group; p < end && start + size == points_.n; ++p) finish_direction(p);
      }
    }
  }

 private:
  struct Tally {
    Index count;
    double z;
  };

  // A bin's points in one slab. A direction's runs are in the order of its `places_`.
  struct Run {
    int bin;
    int size;
    bool is_first;  // the bin has had no points before
  };

  const T* direction(Index p) const { return job_.directions + (first_ + p) * points_.d; }
  Index first_result(Index p) const { return (first_ + p) * job_.levels + level_; }
  double* sum(Index p, Index bin) const { return &sums_[(p * slot_stride_ + bin) * columns_]; }

  void project(Index directions, Index start, Index size) const {
    for (Index i = 0; i < size; i += kStrip * kLanes<T>) {
      const T* panel = points_.panel((start + i) / kWordBits) + i % kWordBits;
      for (Index first = 0; first < directions; first += kRegisterPlanes) {
        Vector<T> z[kRegisterPlanes][kStrip];
        const T* rows[kRegisterPlanes];
        for (int p = 0; p < kRegisterPlanes; ++p) rows[p] = &units_[(first + p) * points_.stride()];
        evaluate_filters<T, kRegisterPlanes>(z, panel, rows, points_.d);
        BEOSKIT_UNROLL
        for (int p = 0; p < kRegisterPlanes; ++p) {
          BEOSKIT_UNROLL
          for (int s = 0; s < kStrip; ++s)
            store(&z_[(first + p) * kSlabSize + i + s * kLanes<T>], z[p][s]);
        }
      }
    }
  }

  // A ladder's band grows in proportion to the radius, from that of the centre itself. Rungs beyond
  // a point's own reach are too far from it for their rounding to matter.
  Filter<T> band_by_radius(const Ladder<T>& ladder) const {
    const auto [radius, centre_norm] = points_.extent();
    const Index d = points_.d;
    const T base = Ladder<T>::of(ladder.axis, {0, centre_norm}, d, filter_error<T>(d)).band;
    return {0, static_cast<T>(radius > 0 ? ladder.band / radius : 0), base};
  }

  void sort_slab(Index p, Index directions, Index start, Index size) {
    const double* thresholds = job_.thresholds + first_result(p);
    lists_.sort(ladders_[p], bands_[p], thresholds, levels_, &z_[p * kSlabSize],
                points_.radii() + start, static_cast<T>(points_.bulk().radius), size);
    if (!has_values_ && lists_.open() * kOpenShare > size) {
      find_values(p, directions, start, size);
    }
    // Points that tie share a value, and one search serves them all.
    double last = NAN;
    Index bin = 0;
    lists_.close([&](Index i) {
      const double value = has_values_
                               ? values_[p * kSlabSize + i]
                               : side_value(direction(p), points_.row(start + i), points_.d, 0);
      if (value != last) bin = bin_of_value(last = value, thresholds, levels_);
      return bin;
    });
  }

  // For directions [first, last): where many points tie on one, they are likely to on the rest.
  void find_values(Index first, Index last, Index start, Index size) {
    int places[kBinDirections];
    for (Index p = first; p < last; ++p) places[p - first] = static_cast<int>(p);
    for (Index i = 0; i < size; i += kWordBits) {
      exact_.project((start + i) / kWordBits, direction(0), {places, last - first}, &values_[i],
                     kSlabSize);
    }
    has_values_ = true;
  }

  // Tallies the sorted slab, and keeps its lists. The longest goes last. Its sum will be the slab's
  // less the others, unless those are so large that it would drown in their rounding.
  void keep_runs(Index p, Index start) {
    Index longest = 0;
    for (Index bin = 0; bin <= 2 * levels_; ++bin) {
      if (lists_.size(bin) > lists_.size(longest)) longest = bin;
    }
    BinLists::Place* kept = &places_[p * kSlabSize];
    run_counts_[p] = 0;
    const auto keep = [&](Index bin) {
      const Index size = lists_.size(bin);
      const BinLists::Place* places = lists_.places(bin);
      const T* z = &z_[p * kSlabSize];
      Tally& tally = tallies_[p * most_bins_ + bin];
      runs_[p * most_bins_ + run_counts_[p]++] = {static_cast<int>(bin), static_cast<int>(size),
                                                  tally.count == 0};
      tally = {tally.count + size, tally.z + sum_at(z, places, size)};
      kept = std::copy_n(places, size, kept);
    };
    for (Index bin = 0; bin <= 2 * levels_; ++bin) {
      if (bin != longest && lists_.size(bin) > 0) keep(bin);
    }
    keep(longest);

    // The first few points of the bin are as a rule enough to show that it is large.
    const T* radii = points_.radii() + start;
    const Index size = lists_.size(longest);
    if (p == 0)
      all_radii_ = sum_of(lesser(kSlabSize, points_.n - start), [&](Index i) { return radii[i]; });
    const Index looked_at = lesser(size, kSlabSize / 8);
    takes_rest_[p] = all_radii_ <= kMostOverRest * sum_at(radii, lists_.places(longest), looked_at);
  }

  static double sum_at(const T* values, const BinLists::Place* places, Index count) {
    double sums[4] = {};
    Index m = 0;
    for (; m + 4 <= count; m += 4) {
      BEOSKIT_UNROLL
      for (int k = 0; k < 4; ++k) sums[k] += values[places[m + k]];
    }
    for (; m < count; ++m) sums[0] += values[places[m]];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  void add_slab(Index first, Index last, Index start, Index size) const {
    const Index d = points_.d;
    for (Index column = 0; column < d; column += kWidestPanel * kLanes<T>) {
      with_panel_width<T>(d - column, [&]<int Width> {
        const T* points = points_.centred(start) + column;
        if (first == 0) add_all<Width>(points, size, &slab_sum_[column]);
        for (Index p = first; p < last; ++p) add_runs<Width>(p, points, column);
      });
    }
  }

  template <int Width>
  void add_all(const T* points, Index size, T* total) const {
    Panel<T, Width> panel{};
    for (Index i = 0; i < size; ++i) panel.add(Panel<T, Width>::at(points + i * points_.stride()));
    panel.store_at(total);
  }

  template <int Width>
  BEOSKIT_NOINLINE void add_runs(Index p, const T* points, Index column) const {
    const Index stride = points_.stride();
    const BinLists::Place* places = &places_[p * kSlabSize];
    T rest[Width * kLanes<T>];
    Panel<T, Width>::at(&slab_sum_[column]).store_at(rest);
    for (Index r = 0; r < run_counts_[p]; ++r) {
      const Run run = runs_[p * most_bins_ + r];
      Panel<T, Width> panel{};
      if (takes_rest_[p] && r + 1 == run_counts_[p]) {
        panel.set(Panel<T, Width>::at(rest));
      } else {
        for (Index m = 0; m < run.size; ++m) {
          panel.add(Panel<T, Width>::at(in_register(points + *places++ * stride)));
        }
      }
      BEOSKIT_UNROLL
      for (int w = 0; w < Width; ++w) {
        store(rest + w * kLanes<T>, load(rest + w * kLanes<T>) - panel.vectors[w]);
      }
      add_to_total(panel, sum(p, run.bin) + column, run.is_first);
    }
  }

  template <int Width>
  static BEOSKIT_INLINE void add_to_total(const Panel<T, Width>& panel, double* total,
                                          bool is_first) {
    T row[Width * kLanes<T>];
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) store(row + w * kLanes<T>, panel.vectors[w]);
    BEOSKIT_UNROLL
    for (Index j = 0; j < Width * kLanes<T>; j += kLanes<double>) {
      store(total + j, is_first ? load_wide(row + j) : load(total + j) + load_wide(row + j));
    }
  }

  void finish_direction(Index p) const {
    Side sides[kMostLevels][2];
    for (int s = 0; s < 2; ++s) sweep(p, s, sides);
    for (Index j = 0; j < levels_; ++j) store_halfspace(job_, first_result(p) + j, sides[j]);
  }

  // Gathers side s of every threshold from its own end, so that no side is a difference.
  void sweep(Index p, int s, Side (*sides)[2]) const {
    const Index columns = round_up(points_.d, kLanes<double>);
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
        side.mean_square = find_mean(job_, 2 * q + s, side.count, running, centre_.data(), columns);
      }
      const Tally& tally = tallies_[p * most_bins_ + bin];
      if (tally.count == 0) continue;
      passed = {passed.count + tally.count, passed.z + tally.z};
      const double* total = sum(p, bin);
      for (Index j = 0; j < columns; j += kLanes<double>)
        store(running + j, load(running + j) + load(total + j));
    }
  }

  ExactBlock<T> exact_;
  HalfspaceJob<T> job_;
  Packed<T> points_;
  Index columns_;
  Index most_bins_;
  Index together_;     // directions that add a strip of a wide slab while it is in the cache
  Index slot_stride_;  // zero where one slab finishes a direction, so that all share one slot
  Index first_ = 0;
  Index level_ = 0;
  Index levels_ = 0;
  Ladder<T> ladders_[kBinDirections] = {};
  Filter<T> bands_[kBinDirections] = {};
  Buffer<T> units_;
  Buffer<T> z_;
  Buffer<double> values_;  // u . x by the definition, where many points need it
  BinLists lists_;
  Buffer<BinLists::Place> places_;
  Buffer<Run> runs_;
  Index run_counts_[kBinDirections] = {};
  bool takes_rest_[kBinDirections] = {};
  bool has_values_ = false;
  double all_radii_ = 0;
  Buffer<T> slab_sum_;
  Buffer<Tally> tallies_;
  Buffer<double> sums_;  // of x - centre; unset where a bin is empty
  Buffer<double> running_;
  Buffer<double> centre_;
};

template <class T>
void measure_grid(Team& team, const HalfspaceJob<T>& job) {
  const Index passes = ceil_div(job.levels, kMostLevels);
  const Index cost = job.count * passes * (job.points.n + 8 * kMostLevels) * (job.points.d + 64);
  team.run(ceil_div(job.count, kBinDirections) * passes, cost, [&](Tasks& tasks) {
    GridTile<T> tile(job);
    for (Index task = 0; tasks.next(task);) {
      const Index first = task / passes * kBinDirections;
      tile.measure(team, first, lesser(first + kBinDirections, job.count),
                   task % passes * kMostLevels);
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
