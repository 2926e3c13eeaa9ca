// Whole mask products, on every thread.
#pragma once

#include "common/formulas.h"
#include "cpu/slab_product.h"
#include "cpu/team.h"
#include "cpu/tiling.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// product, of shape (mask.rows, points.stride()), becomes mask @ (weights * [x - centre, -1]).
template <class T>
BEOSKIT_NOINLINE void sum_points(Team& team, const Mask& mask, const Packed<T>& points,
                                 const T* weights, T* product) {
  const Dense<T> dense = Dense<T>::like(points, points.centred(0), weights);
  const Tiling<T> tiling(mask.rows, dense.columns, team.threads());
  const Index spare = mask.inner > kSlabSize ? tiling.size() : 0;
  const double sparse_below = sparse_density<T>(mask, dense.columns);
  team.run(tiling.tasks(), mask.rows * mask.inner * dense.stride, [&](Tasks& tasks) {
    const Buffer<T> excess(spare);
    const Buffer<T> part(spare);
    for (Index task = 0; tasks.next(task);) {
      const Range rows = tiling.rows(task);
      const Range columns = tiling.columns(task);
      const auto multiply_from = [&](Index i, Sums<T> sums) {
        multiply_slab(MaskTile::of(mask, rows, i, kSlabSize), dense.part(i, columns), sparse_below,
                      sums);
      };
      const Sums<T> sums{product + rows.first * dense.stride + columns.first, dense.stride};
      multiply_from(0, sums);
      excess.clear();
      for (Index i = kSlabSize; i < mask.inner && !team.cancelled(); i += kSlabSize) {
        multiply_from(i, {part.data(), tiling.stride()});
        for (Index r = 0; r < rows.count; ++r) {
          for (Index j = 0, e = r * tiling.stride(); j < padded<T>(columns.count); ++j, ++e) {
            add_compensated(sums.row(r)[j], excess[e], part[e]);
          }
        }
      }
    }
  });
}

template <class T>
void run(Team& team, const MaskProductJob<T>& job) {
  const Packed<T> points{job.points};
  const Index d = points.d;
  const T* centre = points.centre();
  const Buffer<T> product(job.mask.rows * points.stride());
  sum_points(team, job.mask, points, job.weights, product.data());
  team.for_ranges(job.mask.rows, kNeuronTask, (d + 16) * kStreamCost, [&](Index first, Index last) {
    for (Index k = first; k < last; ++k) {
      const T* sums = &product[k * points.stride()];
      T* row = job.sums + k * (d + 1);
      for (Index j = 0; j < d; ++j) row[j] = uncentre(sums[j], sums[d], centre[j]);
      row[d] = sums[d];
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
