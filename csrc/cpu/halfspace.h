// Halfspace statistics: for each tile of directions and slab of points, the sides and one mask
// product. That gives the sum of each side's points, and so both their mean and their distance.
#pragma once

#include "cpu/bin.h"
#include "cpu/magnified.h"
#include "cpu/side_finder.h"
#include "cpu/side_means.h"
#include "cpu/slab_product.h"
#include "cpu/tiling.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Adds the centred points of a block that `word` selects.
template <class T>
BEOSKIT_NOINLINE void add_points(const Packed<T>& points, Index block, Word word, double* sum) {
  for (; word != 0; word &= word - 1) {
    const T* row = points.centred(block * kWordBits + lowest_bit(word));
    for (Index j = 0; j < points.d; j += kLanes<double>) {
      store(sum + j, load(sum + j) + load_wide(row + j));
    }
  }
}

// One thread's work space. Side 0 is the upper and side 1 the lower.
template <class T>
class HalfspaceTile {
 public:
  HalfspaceTile(const HalfspaceJob<T>& job, const double* slab_sums, Index capacity)
      : job_(job),
        points_{job.points},
        slab_sums_(slab_sums),
        capacity_(capacity),
        stride_(points_.stride()),
        finder_(points_, capacity),
        rows_(capacity * stride_),
        filters_(capacity),
        integers_(points_.pairs() > 0 ? capacity * coarse_stride(points_.d) : 0),
        bands_(capacity),
        tallies_(capacity),
        words_(2 * kSlabWords * capacity),
        products_(2 * capacity * stride_),
        side_sums_(capacity * 2 * stride_),
        precise_(2 * stride_) {}

  void measure(Team& team, Index first, Index count) {
    first_ = first;
    count_ = count;
    side_sums_.clear();
    for (Index q = 0; q < count; ++q) start_direction(q);
    for (Index q = 0; points_.pairs() > 0 && q < count; ++q) {
      const CoarsePlane<T> plane(points_, &rows_[q * stride_], filters_[q], 1);
      bands_[q] = plane.round_to(coarse().row(q));
    }
    const Planes<T> planes{direction(0), job_.thresholds + first, rows_.data(), filters_.data(),
                           count};
    for (start_ = 0; start_ < points_.n; start_ += kSlabSize) {
      size_ = lesser(kSlabSize, points_.n - start_);
      for (Index b = 0; b < blocks(); ++b) {
        if (team.cancelled()) return;
        finder_.find(block(b), planes, coarse(), {words(0, b), words(1, b)});
        if (points_.far(block(b)) != 0) take_far_points(b);
      }
      const bool has_ties = choose_parts();
      multiply(0, sparse_density<T>(points_.d + 1));
      if (has_ties) multiply(1, fmax(sparse_density<T>(points_.d + 1), 1.0 / kWordBits));
      for (Index q = 0; q < count; ++q) add_slab(q);
    }
    for (Index q = 0; q < count; ++q) finish_direction(q);
  }

 private:
  // A slab has three parts: two sides and the ties. Two are summed, and the rest gives the third,
  // which is never the smaller side: one of a few points would drown in the rounding of the others.
  struct Tally {
    double scale;     // 1 / |u|
    double position;  // of the threshold along the direction, from the centre
    Index counts[2];
    int in_slab[2];
    int ties;          // in this slab
    int smaller;       // the side that is summed first
    bool sums_larger;  // second, where it has fewer points than the ties
  };

  const T* direction(Index q) const { return job_.directions + (first_ + q) * points_.d; }
  CoarsePlanes coarse() const {
    return {{integers_.data(), coarse_stride(points_.d)}, bands_.data()};
  }
  Index blocks() const { return ceil_div(size_, kWordBits); }
  Index block(Index b) const { return start_ / kWordBits + b; }
  Word in_bulk(Index b) const { return points_.present(block(b)) & ~points_.far(block(b)); }
  Word* words(int s, Index b) const { return &words_[(s * kSlabWords + b) * capacity_]; }
  MaskTile mask(int s) const { return {words(s, 0), capacity_, count_, size_}; }
  T* product(int part, Index q) const { return &products_[(part * capacity_ + q) * stride_]; }
  double* side_sum(Index q, int s) const { return &side_sums_[(2 * q + s) * stride_]; }

  void start_direction(Index q) const {
    const Index d = points_.d;
    T* row = &rows_[q * stride_];
    const Axis axis = find_axis(points_, direction(q), row);
    const Hyperplane plane = axis.plane(job_.thresholds[first_ + q]);
    const Filter<T> filter = filters_[q] =
        make_filter<T>(plane, points_.extent(), d, filter_error<T>(d));
    row[d] = filter.offset;
    tallies_[q] = {axis.scale, plane.offset * axis.scale, {}, {}, 0, 0, false};
  }

  // In a sum of the working precision they would swamp the other points.
  void take_far_points(Index b) const {
    const Word far = points_.far(block(b));
    for (int s = 0; s < 2; ++s) {
      for (Index q = 0; q < count_; ++q) {
        Word& word = words(s, b)[q];
        tallies_[q].counts[s] += count_bits(word & far);
        if ((word & far) != 0) add_points(points_, block(b), word & far, side_sum(q, s));
        word &= ~far;
      }
    }
  }

  // Replaces the two sides' words by those of the two parts to sum. Says whether any point ties.
  bool choose_parts() const {
    int counts[2][kTileDirections];
    for (int s = 0; s < 2; ++s) mask(s).count_ones(counts[s]);
    Index total = 0;
    for (Index b = 0; b < blocks(); ++b) total += count_bits(in_bulk(b));
    Word swapped[kTileDirections];
    Word summed[kTileDirections];
    bool has_ties = false;
    const Index count = count_;
    for (Index q = 0; q < count; ++q) {
      Tally& tally = tallies_[q];
      for (int s = 0; s < 2; ++s) tally.counts[s] += tally.in_slab[s] = counts[s][q];
      tally.ties = static_cast<int>(total) - counts[0][q] - counts[1][q];
      tally.smaller = counts[1][q] < counts[0][q] ? 1 : 0;
      tally.sums_larger = tally.in_slab[1 - tally.smaller] < tally.ties;
      swapped[q] = tally.smaller == 1 ? ~Word{0} : 0;
      summed[q] = tally.sums_larger ? ~Word{0} : 0;
      has_ties |= tally.ties > 0;
    }
    for (Index b = 0; b < blocks(); ++b) {
      const Word bulk = in_bulk(b);
      Word* first = words(0, b);
      Word* second = words(1, b);
      for (Index q = 0; q < count; ++q) {
        const Word either = first[q] | second[q];
        const Word smaller = first[q] ^ (either & swapped[q]);
        first[q] = smaller;
        second[q] = ((either ^ smaller) & summed[q]) | (bulk & ~either & ~summed[q]);
      }
    }
    return has_ties;
  }

  void multiply(int part, double sparse_below) const {
    multiply_slab(mask(part), Dense<T>::like(points_, points_.centred(start_)), sparse_below,
                  {product(part, 0), stride_});
  }

  void add_slab(Index q) const {
    const Tally& tally = tallies_[q];
    const T* second = tally.ties > 0 ? product(1, q) : nullptr;
    if (sizeof(T) == sizeof(double) || is_accurate(q, second)) {
      return add_parts(q, product(0, q), second);
    }
    precise_.clear();
    for (int part = 0; part < 2; ++part) {
      for (Index b = 0; b < blocks(); ++b) {
        add_points(points_, block(b), words(part, b)[q], &precise_[part * stride_]);
      }
    }
    add_parts(q, &precise_[0], &precise_[stride_]);
  }

  // A side's distance is a difference, which cancels where its points huddle beside the hyperplane.
  // Copies of one point all round the same way, so a float32 sum can err by 2e-6 of its length.
  // That must be within the promise: 1e-4 of the distance, and 1e-6 of the radius for each point.
  bool is_accurate(Index q, const T* second) const {
    const Index d = points_.d;
    const Tally& tally = tallies_[q];
    if (tally.in_slab[tally.smaller] + tally.ties <= kShortSum) return true;
    const T* first = product(0, q);
    const double error = 2e-6 * (norm(first, d) + (second != nullptr ? norm(second, d) : 0));
    const double for_point = 0.5e-6 * points_.extent().radius;
    if (error <= for_point * tally.in_slab[tally.smaller]) return true;

    const T* unit = &rows_[q * stride_];
    const double along[2] = {dot(unit, first, d), second != nullptr ? dot(unit, second, d) : 0};
    const double whole = dot(unit, slab_sum(), d);
    const auto is_clear = [&](int s, double positions) {
      const double count = tally.in_slab[s];
      return count == 0 ||
             error <= 1e-4 * fabs(positions - count * tally.position) + for_point * count;
    };
    return is_clear(tally.smaller, along[0]) &&
           is_clear(1 - tally.smaller, tally.sums_larger ? along[1] : whole - along[0] - along[1]);
  }

  const double* slab_sum() const { return slab_sums_ + start_ / kSlabSize * stride_; }

  // `second` may be null for zero.
  template <class S>
  BEOSKIT_INLINE void add_parts(Index q, const S* first, const S* second) const {
    const Tally& tally = tallies_[q];
    const double* whole = slab_sum();
    double* smaller = side_sum(q, tally.smaller);
    double* larger = side_sum(q, 1 - tally.smaller);
    const bool sums_larger = tally.sums_larger;
    for (Index j = 0; j < points_.d; j += kLanes<double>) {
      const Vector<double> one = load_wide(first + j);
      const Vector<double> other = second != nullptr ? load_wide(second + j) : Vector<double>{};
      store(smaller + j, load(smaller + j) + one);
      store(larger + j, load(larger + j) + (sums_larger ? other : load(whole + j) - one - other));
    }
  }

  void finish_direction(Index q) const {
    const Tally& tally = tallies_[q];
    Side sides[2];
    for (int s = 0; s < 2; ++s) {
      const double positions = dot(&rows_[q * stride_], side_sum(q, s), points_.d);
      sides[s] = side_beyond(s, tally.counts[s], positions, tally.position);
      sides[s].mean_square = find_mean(job_, 2 * (first_ + q) + s, sides[s].count, side_sum(q, s),
                                       points_.centre(), points_.d);
    }
    store_halfspace(job_, first_ + q, sides);
  }

  HalfspaceJob<T> job_;
  Packed<T> points_;
  const double* slab_sums_;
  Index capacity_;
  Index stride_;
  Index first_ = 0;  // of the directions
  Index count_ = 0;
  Index start_ = 0;  // of the slab
  Index size_ = 0;
  SideFinder<T> finder_;
  Buffer<T> rows_;
  Buffer<Filter<T>> filters_;
  Buffer<std::int16_t> integers_;
  Buffer<CoarseBand> bands_;
  Buffer<Tally> tallies_;
  Buffer<Word> words_;
  Buffer<T> products_;
  Buffer<double> side_sums_;  // of the centred points
  Buffer<double> precise_;    // one direction's products, where they need double
};

template <class T>
void run(Team& team, const HalfspaceJob<T>& job) {
  if constexpr (sizeof(T) == sizeof(float)) {
    if (needs_magnifying(job)) {
      return measure_magnified(team, job, [&](const HalfspaceJob<T>& copy) { run(team, copy); });
    }
  }
  if (job.levels > 1) return measure_grid(team, job);
  const Packed<T> points{job.points};
  const Index stride = points.stride();
  const Buffer<double> slab_sums(ceil_div(points.n, kSlabSize) * stride);
  slab_sums.clear();
  team.for_ranges(points.blocks(), kSlabWords, kWordBits * stride * kStreamCost,
                  [&](Index first, Index last) {
                    for (Index block = first; block < last; ++block) {
                      add_points(points, block, points.present(block) & ~points.far(block),
                                 &slab_sums[first / kSlabWords * stride]);
                    }
                  });

  const Index rows = tile_rows(job.count, kTileDirections, stride, team.threads());
  team.run(ceil_div(job.count, rows), job.count * points.n * stride, [&](Tasks& tasks) {
    HalfspaceTile<T> tile(job, slab_sums.data(), rows);
    for (Index task = 0; tasks.next(task);) {
      tile.measure(team, task * rows, lesser(rows, job.count - task * rows));
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
