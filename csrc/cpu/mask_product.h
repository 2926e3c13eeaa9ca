// Whole mask products, on every thread.
#pragma once

#include "common/formulas.h"
#include "cpu/slab_product.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Calls finish(r, row r of mask @ dense) once for each r, from any thread.
template <class T, class Finish>
void mask_product(Team& team, const Mask& mask, const Dense<T>& dense, const Finish& finish) {
  const Index stride = dense.stride();
  const Index tile = tile_rows(mask.rows, stride, team.threads());
  const Index spare = mask.inner > kSlabSize ? tile * stride : 0;
  const double sparse_below = sparse_density<T>(mask, dense.columns);
  team.run(ceil_div(mask.rows, tile), mask.rows * mask.inner * stride, [&](Tasks& tasks) {
    const Buffer<T> sums(tile * stride);
    const Buffer<T> excess(spare);
    const Buffer<T> part(spare);
    for (Index task = 0; tasks.next(task);) {
      const Index first = task * tile;
      const Index rows = lesser(tile, mask.rows - first);
      const auto slab_from = [&](Index i) {
        return MaskTile{mask.block(i / kWordBits) + first, mask.rows, rows,
                        lesser(kSlabSize, mask.inner - i)};
      };
      multiply_slab(slab_from(0), dense, sparse_below, sums.data());
      excess.clear();
      for (Index i = kSlabSize; i < mask.inner && !team.cancelled(); i += kSlabSize) {
        multiply_slab(slab_from(i), dense.from_row(i), sparse_below, part.data());
        for (Index e = 0; e < rows * stride; ++e) add_compensated(sums[e], excess[e], part[e]);
      }
      for (Index r = 0; r < rows; ++r) finish(first + r, sums.data() + r * stride);
    }
  });
}

// The rows weights[i] * [x_i - centre, -1].
template <class T>
Dense<T> weighted_points(const Packed<T>& points, const T* weights) {
  return {points.centred(0), weights, points.d + 1};
}

template <class T>
void run(Team& team, const MaskProductJob<T>& job) {
  const Packed<T> points{job.points};
  const Index d = points.d;
  const T* centre = points.centre();
  mask_product(team, job.mask, weighted_points(points, job.weights), [&](Index k, const T* sums) {
    T* row = job.sums + k * (d + 1);
    for (Index j = 0; j < d; ++j) row[j] = uncentre(sums[j], sums[d], centre[j]);
    row[d] = sums[d];
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
