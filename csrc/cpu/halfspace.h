// Halfspace statistics: one projection and one mask product for each tile of directions and slab
// of points. The projection gives counts and distances, and the product gives the means.
#pragma once

#include "cpu/bin.h"
#include "cpu/pack.h"
#include "cpu/project.h"
#include "cpu/side_means.h"
#include "cpu/slab_product.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// What one direction has gathered. Index 0 is the upper side and 1 the lower.
template <class T>
struct Tally {
  Vector<T> slab_distances[2];
  Side sides[2];
  double scale;  // 1 / |u|
  int smaller;   // the side with fewer points in this slab
};

template <class T>
struct DistanceSink {
  Tally<T>* tallies;
  Word* words[2];

  BEOSKIT_INLINE void add(Index q, Index /*lane*/, Vector<T> z, Vector<T> band) {
    Vector<T>(&sums)[2] = tallies[q].slab_distances;
    sums[0] = z > band ? sums[0] + z : sums[0];
    sums[1] = -band > z ? sums[1] - z : sums[1];
  }
  BEOSKIT_INLINE void add_rechecked(Index q, double value) {
    tallies[q].sides[value < 0 ? 1 : 0].distance += fabs(value) * tallies[q].scale;
  }
  BEOSKIT_INLINE void store(Index q, Word above, Word below) {
    words[0][q] = above;
    words[1][q] = below;
  }
};

// One thread's work space.
template <class T>
class HalfspaceTile {
 public:
  HalfspaceTile(const HalfspaceJob<T>& job, const double* slab_sums, Index capacity)
      : job_(job),
        points_{job.points},
        slab_sums_(slab_sums),
        capacity_(capacity),
        units_(capacity * points_.d),
        filters_(capacity),
        tallies_(capacity),
        words_(2 * kSlabWords * capacity),
        smaller_sums_(capacity * points_.stride()),
        side_sums_(capacity * 2 * points_.d) {}

  void measure(Team& team, Index first, Index count) {
    first_ = first;
    count_ = count;
    side_sums_.clear();
    for (Index q = 0; q < count; ++q) start_direction(q);
    for (Index start = 0; start < points_.n; start += kSlabSize) {
      const Index size = lesser(kSlabSize, points_.n - start);
      for (Index block = 0; block < ceil_div(size, kWordBits); ++block) {
        if (team.cancelled()) return;
        project(start, block);
      }
      choose_smaller_sides(size);
      multiply_slab(side(0, size), Dense<T>{points_.centred(start), nullptr, points_.d + 1},
                    sparse_density<T>(points_.d + 1), smaller_sums_.data());
      for (Index q = 0; q < count; ++q) add_side_sums(q, start);
      remove_ties(start, size);
    }
    for (Index q = 0; q < count; ++q) finish_direction(q);
  }

 private:
  Word* words(int s, Index block) const {
    return words_.data() + (s * kSlabWords + block) * capacity_;
  }
  MaskTile side(int s, Index size) const { return {words(s, 0), capacity_, count_, size}; }
  double* side_sum(Index q, int s) const { return side_sums_.data() + (2 * q + s) * points_.d; }

  void start_direction(Index q) const {
    const Index d = points_.d;
    const Axis axis = find_axis(points_, job_.directions + (first_ + q) * d, units_.data() + q * d);
    filters_[q] = make_filter<T>(axis.plane(job_.thresholds[first_ + q]), points_.extent(), d,
                                 filter_error<T>(d));
    tallies_[q] = {{}, {}, axis.scale, 0};
  }

  void project(Index start, Index block) const {
    const Packed<T> points = points_;
    const Planes<T> planes{job_.directions + first_ * points.d, job_.thresholds + first_,
                           units_.data(), filters_.data()};
    DistanceSink<T> sink{tallies_.data(), {words(0, block), words(1, block)}};
    project_block(points, start / kWordBits + block, planes, 0, count_, sink);
  }

  // Leaves the smaller side's words in side 0, and the words of the ties in side 1.
  void choose_smaller_sides(Index size) const {
    int counts[2][kMostTileRows];
    for (int s = 0; s < 2; ++s) side(s, size).count_ones(counts[s]);
    for (Index q = 0; q < count_; ++q) {
      Tally<T>& tally = tallies_[q];
      for (int s = 0; s < 2; ++s) {
        tally.sides[s].count += counts[s][q];
        tally.sides[s].distance += sum_lanes<T>(tally.slab_distances[s]);
        tally.slab_distances[s] = Vector<T>{};
      }
      tally.smaller = counts[1][q] < counts[0][q] ? 1 : 0;
    }
    const Index count = count_;
    for (Index block = 0; block < ceil_div(size, kWordBits); ++block) {
      const Word present = low_bits(size - block * kWordBits);
      Word* upper = words(0, block);
      Word* lower = words(1, block);
      for (Index q = 0; q < count; ++q) {
        const Word above = upper[q];
        const Word below = lower[q];
        upper[q] = counts[1][q] < counts[0][q] ? below : above;
        lower[q] = present & ~(above | below);
      }
    }
  }

  // The larger side is what the smaller side and the ties leave of the slab. The other way
  // round, a side of a few points would drown in the rounding of the rest.
  void add_side_sums(Index q, Index start) const {
    const Index d = points_.d;
    const T* sum = smaller_sums_.data() + q * points_.stride();
    const double* whole = slab_sums_ + start / kSlabSize * d;
    double* smaller = side_sum(q, tallies_[q].smaller);
    double* larger = side_sum(q, 1 - tallies_[q].smaller);
    for (Index j = 0; j < d; ++j) smaller[j] += sum[j];
    for (Index j = 0; j < d; ++j) larger[j] += whole[j] - sum[j];
  }

  void remove_ties(Index start, Index size) const {
    for (Index block = 0; block < ceil_div(size, kWordBits); ++block) {
      const Word* of_block = words(1, block);
      for (Index q = 0; q < count_; ++q) {
        for (Word ties = of_block[q]; ties != 0; ties &= ties - 1) {
          const T* tie = points_.centred(start + block * kWordBits + lowest_bit(ties));
          double* larger = side_sum(q, 1 - tallies_[q].smaller);
          for (Index j = 0; j < points_.d; ++j) larger[j] -= tie[j];
        }
      }
    }
  }

  void finish_direction(Index q) const {
    Side(&sides)[2] = tallies_[q].sides;
    for (int s = 0; s < 2; ++s) {
      sides[s].mean_square = find_mean(job_, 2 * (first_ + q) + s, sides[s].count, side_sum(q, s),
                                       points_.centre(), points_.d);
    }
    store_halfspace(job_, first_ + q, sides);
  }

  HalfspaceJob<T> job_;
  Packed<T> points_;
  const double* slab_sums_;
  Index capacity_;
  Index first_ = 0;
  Index count_ = 0;
  Buffer<T> units_;
  Buffer<Filter<T>> filters_;
  Buffer<Tally<T>> tallies_;
  Buffer<Word> words_;
  Buffer<T> smaller_sums_;
  Buffer<double> side_sums_;  // of the centred points
};

template <class T>
void run(Team& team, const HalfspaceJob<T>& job) {
  if (job.levels > 1) return measure_grid(team, job);
  const Packed<T> points{job.points};
  const Buffer<double> slab_sums(ceil_div(points.n, kSlabSize) * points.d);
  sum_slabs<T>(team, points.centred(0), points.stride(), points.n, points.d, slab_sums.data());

  const Index rows = tile_rows(job.count, points.stride(), team.threads());
  team.run(ceil_div(job.count, rows), job.count * points.n * points.stride(), [&](Tasks& tasks) {
    HalfspaceTile<T> tile(job, slab_sums.data(), rows);
    for (Index task = 0; tasks.next(task);) {
      tile.measure(team, task * rows, lesser(rows, job.count - task * rows));
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
