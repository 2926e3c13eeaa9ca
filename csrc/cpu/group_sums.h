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
        size_(capacity * points_.stride()),
        finder_(points_, capacity),
        words_(kSlabWords * capacity),
        below_(capacity),
        part_(size_),
        excess_(size_),
        sums_(kGroupsInTask * size_) {}

  // The planes are the neurons from `first_neuron` on.
  void measure(Team& team, const Planes<T>& planes, const CoarsePlanes& coarse, Index first_neuron,
               Range groups) {
    for (Index g = 0; g < groups.count; ++g) {
      sum_group(team, planes, coarse, groups.first + g, &sums_[g * size_]);
    }
    if (team.cancelled()) return;
    const Index d = points_.d;
    const auto count = static_cast<T>(job_.group_size());
    for (Index k = 0; k < planes.count; ++k) {
      T last[kGroupsInTask];
      const T* sums = &sums_[k * points_.stride()];
      for (Index g = 0; g < groups.count; ++g) last[g] = sums[g * size_ + d];
      for (Index j = 0; j <= d; ++j) {
        const T centre = j < d ? points_.centre()[j] : 0;
        T* means = &job_.sum(first_neuron + k, j, groups.first);
        for (Index g = 0; g < groups.count; ++g) {
          means[g] = uncentre(sums[g * size_ + j], last[g], centre) / count;
        }
      }
    }
  }

 private:
  void sum_group(Team& team, const Planes<T>& planes, const CoarsePlanes& coarse, Index g,
                 T* sums) {
    const Index stride = points_.stride();
    const Index first = g * job_.group_size() / kWordBits * kWordBits;
    const Index end = (g + 1) * job_.group_size();
    for (Index start = first; start < end && !team.cancelled(); start += kSlabSize) {
      const MaskTile mask{words_.data(), capacity_, planes.count, lesser(kSlabSize, end - start)};
      for (Index b = 0; b < mask.blocks(); ++b) {
        Word* above = &words_[b * capacity_];
        finder_.find(start / kWordBits + b, planes, coarse, {above, below_.data()});
        const Word members = job_.members(g, start / kWordBits + b);
        for (Index k = 0; members != ~Word{0} && k < planes.count; ++k) above[k] &= members;
      }
      multiply_slab(mask, Dense<T>::like(points_, points_.centred(start)),
                    sparse_density<T>(points_.d + 1),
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
  Index size_;  // of one group's sums
  SideFinder<T> finder_;
  Buffer<Word> words_;
  Buffer<Word> below_;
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
