// Sums over the neurons that each point activates, as a mask product and a dot product.
//
// The neurons are cut into groups, and the tasks run through one group after another. A thread so
// keeps the neurons that it has in the other sections, and only a few numbers for each point pass
// from one core's cache to another's.
#pragma once

#include "cpu/reductions.h"
#include "cpu/slab_product.h"
#include "cpu/team.h"
#include "cpu/tiling.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class NeuronSums {
 public:
  NeuronSums(const Packed<T>& points, Index width)
      : points_(points),
        width_(width),
        groups_(ceil_div(width, kNeuronGroup)),
        strips_(Tiling<T>::strips(points.d + 1)),
        parts_(groups_ * strips_ * points.n) {}

  // Returns for each point i the sum of dense[k] . [x_i - centre, -1] over the neurons k that it
  // activates. Each thread calls `source()` for its own function(points, first neuron of a group),
  // which returns that MaskTile.
  template <class Source>
  const double* find(Team& team, const Dense<T>& dense, double sparse_below,
                     const Source& source) const {
    const Index n = points_.n;
    const Tiling<T> tiling(n, dense.columns, team.threads(), groups_);
    team.run(groups_ * tiling.tasks(), n * width_ * dense.stride, [&](Tasks& tasks) {
      auto tile_of = source();
      const Buffer<T> buffer(tiling.size());
      const Sums<T> sums{buffer.data(), tiling.stride()};
      for (Index next = 0; tasks.next(next);) {
        const Index group = next / tiling.tasks();
        const Index task = next % tiling.tasks();
        const Range rows = tiling.rows(task);
        const Range columns = tiling.columns(task);
        multiply_slab(tile_of(rows, group * kNeuronGroup),
                      dense.part(group * kNeuronGroup, columns), sparse_below, sums);
        double* parts = &parts_[(group * strips_ + tiling.strip(task)) * n + rows.first];
        for (Index r = 0; r < rows.count; ++r) {
          const T* point = points_.centred(rows.first + r) + columns.first;
          parts[r] = rough_dot<T>(point, sums.row(r), columns.count);
        }
      }
    });
    team.for_ranges(n, kSlabSize, groups_ * strips_ * kStreamCost, [&](Index first, Index last) {
      for (Index part = 1; part < groups_ * strips_; ++part) {
        for (Index i = first; i < last; ++i) parts_[i] += parts_[part * n + i];
      }
    });
    return parts_.data();
  }

 private:
  Packed<T> points_;
  Index width_;
  Index groups_;
  Index strips_;
  Buffer<double> parts_;  // (groups, strips, n)
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
