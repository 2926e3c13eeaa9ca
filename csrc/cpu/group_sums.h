// The sums of each group of points above each hyperplane: for one group at a time, its sides and
// one mask product. The mask never leaves the cache.
#pragma once

#include "common/formulas.h"
#include "cpu/neurons.h"
#include "cpu/side_finder.h"
#include "cpu/slab_product.h"
#include "cpu/tiling.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// One thread's work space, for up to `capacity` neurons.
template <class T>
class GroupTile {
 public:
  GroupTile(const GroupSumsJob<T>& job, Index capacity)
      : job_(job),
        points_{job.points},
        capacity_(capacity),
        size_(capacity * points_.stride() + padded<T>(1)),
        finder_(points_, capacity),
        words_(kSlabWords * capacity),
        above_(capacity),
        below_(capacity),
        unsure_(capacity),
        part_(size_),
        excess_(size_),
        sums_(kGroupsInTask * size_) {}

  // The planes are the neurons from `first_neuron` on.
  void measure(Team& team, const Planes<T>& planes, const CoarsePlanes& coarse, Index first_neuron,
               Range groups) {
    found_block_ = -1;
    for (Index g = 0; g < groups.count; ++g) {
      sum_group(team, planes, coarse, groups.first + g, &sums_[g * size_]);
    }
    if (team.cancelled()) return;
    const Index d = points_.d;
    const Index size = size_;
    const auto share = static_cast<T>(1 / static_cast<double>(job_.group_size()));
    for (Index k = 0; k < planes.count; ++k) {
      const T* sums = &sums_[k * points_.stride()];
      for (Index j = 0; j <= d; ++j) {
        const T centre = j < d ? points_.centre()[j] : 0;
        T* means = &job_.sum(first_neuron + k, j, groups.first);
        for (Index g = 0; g < groups.count; ++g) {
          means[g] = share * uncentre(sums[g * size + j], sums[g * size + d], centre);
        }
      }
    }
  }

 private:
  // Few features leave the filter's comparisons as costly as its products, so signs come first.
  void find_sides(const Planes<T>& planes, const CoarsePlanes& coarse, Index block) {
    const Sides sides{above_.data(), below_.data()};
    const bool is_plain = points_.d < kLeastCoarseFeatures && points_.far(block) == 0;
    if (!is_plain || doubtful_blocks_ > 0) {
      doubtful_blocks_ -= is_plain ? 1 : 0;
      return finder_.find(block, planes, coarse, sides);
    }
    const PlaneList unsure = project_signs(points_, block, planes, sides.above, unsure_.data());
    if (unsure.count == 0) return;
    if (2 * unsure.count > planes.count) doubtful_blocks_ = kRetryBlocks;
    for (Index k = 0; k < planes.count; ++k) sides.below[k] = ~sides.above[k];
    for (Index m = 0; m < unsure.count; ++m) sides.above[unsure[m]] = sides.below[unsure[m]] = 0;
    finder_.settle(block, planes, sides);
  }

  void sum_group(Team& team, const Planes<T>& planes, const CoarsePlanes& coarse, Index g,
                 T* sums) {
    const Index stride = points_.stride();
    const Index first = g * job_.group_size() / kWordBits * kWordBits;
    const Index end = (g + 1) * job_.group_size();
    for (Index start = first; start < end && !team.cancelled(); start += kSlabSize) {
      const MaskTile mask{words_.data(), capacity_, planes.count, lesser(kSlabSize, end - start)};
      for (Index b = 0; b < mask.blocks(); ++b) {
        const Index block = start / kWordBits + b;
        if (block != found_block_) find_sides(planes, coarse, found_block_ = block);
        const Word members = job_.members(g, block);
        Word* words = &words_[b * capacity_];
        const Word* above = above_.data();
        for (Index k = 0, count = planes.count; k < count; ++k) words[k] = above[k] & members;
      }
      // Every row goes by the tables. To count its ones would cost more than a sparse one saves.
      multiply_slab(mask, Dense<T>::like(points_, points_.centred(start)), 0,
                    {start == first ? sums : part_.data(), stride});
      if (start == first + kSlabSize) excess_.clear();
      for (Index e = 0; start > first && e < planes.count * stride; ++e) {
        add_compensated(sums[e], excess_[e], part_[e]);
      }
    }
  }

  GroupSumsJob<T> job_;
  Packed<T> points_;
  Index capacity_;
  Index size_;  // of one group's sums, and a line that keeps them out of one set of the cache
  SideFinder<T> finder_;
  Buffer<Word> words_;
  Index found_block_ = -1;  // whose sides these are, since the next group may begin in it
  Buffer<Word> above_;
  Buffer<Word> below_;
  Buffer<int> unsure_;
  Index doubtful_blocks_ = 0;  // that are still to skip the signs
  Buffer<T> part_;
  Buffer<T> excess_;
  Buffer<T> sums_;  // of the centred points
};

template <class T>
void run(Team& team, const GroupSumsJob<T>& job) {
  const Packed<T> points{job.points};
  const Index width = job.theta.width;
  const Neurons<T> neurons(points, job.theta);
  const Buffer<std::int16_t> integers(width * coarse_stride(points.d));
  const Buffer<CoarseBand> bands(width);
  const CoarsePlanes coarse{{integers.data(), coarse_stride(points.d)}, bands.data()};
  for_neurons(team, job.theta, [&](Index first, Index last) {
    neurons.read(first, last);
    for (Index k = first; points.pairs() > 0 && k < last; ++k) {
      const Planes<T> neuron = neurons.planes(k, k + 1);
      const CoarsePlane<T> plane(points, neuron.rows, *neuron.filters, neurons.length(k));
      bands[k] = plane.round_to(coarse.row(k));
    }
  });

  const Index runs = ceil_div(job.groups, kGroupsInTask);
  const Index rows = tile_rows(width, kTileDirections, kGroupsInTask * points.stride(),
                               ceil_div(team.threads(), runs));
  const Index tiles = ceil_div(width, rows);
  team.run(runs * tiles, width * points.n * points.stride(), [&](Tasks& tasks) {
    GroupTile<T> tile(job, rows);
    for (Index task = 0; tasks.next(task);) {
      const Index first = task % tiles * rows;
      const Index group = task / tiles * kGroupsInTask;
      tile.measure(team, neurons.planes(first, lesser(first + rows, width)), coarse.from(first),
                   first, {group, lesser(kGroupsInTask, job.groups - group)});
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
