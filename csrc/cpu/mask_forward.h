// The forward pass of gradient descent: the mask first, and then the outputs as a mask product.
//
// The mask needs only signs, which the coarse filter and the screen give for far less arithmetic
// than the values would take.
#pragma once

#include <optional>

#include "cpu/neurons.h"
#include "cpu/screen.h"
#include "cpu/side_finder.h"
#include "cpu/slab_product.h"
#include "cpu/transpose.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class MaskForward {
 public:
  MaskForward(const Packed<T>& points, const ScreenMemory& memory)
      : points_(points),
        width_(memory.width),
        together_(neurons_together(points)),
        integers_(memory.data == nullptr ? width_ * coarse_stride(points.d) : 0),
        bands_(width_),
        coarse_{integers_.data(), bands_.data(), coarse_stride(points.d)} {
    if (memory.data == nullptr) return;
    screen_.emplace(points, memory);
    coarse_.rows = memory.directions();
  }

  // To be called when a run of at most kNeuronRun neurons has been read.
  BEOSKIT_NOINLINE void follow(const Neurons<T>& neurons, Index first, Index last) const {
    int rechecks[kNeuronRun] = {};
    if (screen_) screen_->count_rechecks(first, rechecks);
    for (Index k = first; k < last; ++k) {
      const Planes<T> neuron = neurons.planes(k, k + 1);
      const CoarsePlane<T> plane(points_, neuron.rows, *neuron.filters, neurons.length(k));
      bands_[k] = screen_ ? screen_->follow(k, plane, rechecks[k - first], coarse_.row(k))
                          : plane.round_to(coarse_.row(k));
    }
  }

  // Fills the mask, and calls take(i, f(x_i) - beta) for every point. A point's result does not
  // depend on which others share its task.
  template <class Take>
  void run(Team& team, const Neurons<T>& neurons, const Mask& mask, const Take& take) const {
    const Index stride = points_.stride();
    const Index blocks = ceil_div(tile_rows(points_.n, stride, team.threads()), kWordBits);
    // A neuron that is not finite may have no points, and must still show in the outputs.
    const double nan_or_zero =
        sum_of(width_, [&](Index k) { return 0 * neurons.offset(k) * neurons.weights()[k]; });
    team.run(ceil_div(points_.blocks(), blocks), points_.n * width_ * stride, [&](Tasks& tasks) {
      SideFinder<T> finder(points_, together_);
      const Buffer<Word> by_point(kSlabWords * blocks * kWordBits);
      const Buffer<T> sums(lesser(blocks * kWordBits, points_.n) * stride);
      for (Index task = 0; tasks.next(task);) {
        const Index start = task * blocks * kWordBits;
        const Index count = lesser(blocks * kWordBits, points_.n - start);
        double outputs[kMostTileRows] = {};
        for (Index first = 0; first < width_ && !team.cancelled(); first += kSlabSize) {
          const MaskTile tile{by_point.data(), blocks * kWordBits, count,
                              lesser(kSlabSize, width_ - first)};
          find_sides(finder, neurons, mask, start, first, tile, by_point.data());
          const Dense<T> dense{neurons.planes(first, width_).rows, neurons.weights() + first,
                               points_.d + 1};
          multiply_slab(tile, dense, sparse_density<T>(dense.columns), sums.data());
          for (Index i = 0; i < count; ++i) {
            outputs[i] += dot<T>(points_.centred(start + i), &sums[i * stride], dense.columns);
          }
        }
        for (Index i = 0; i < count; ++i) take(start + i, outputs[i] + nan_or_zero);
      }
    });
  }

  void keep_screen() const {
    if (screen_) screen_->keep();
  }

 private:
  // Whole words, and a whole number of such runs in a slab.
  static Index neurons_together(const Packed<T>& points) {
    Index count = kMostMaskNeurons;
    while (count > kWordBits && count * points.stride() * Index{sizeof(T)} > kMaskNeuronBytes)
      count /= 2;
    return count;
  }

  // Fills the part of the mask for the points from `start` and the neurons from `slab` on, and the
  // words of `tile`, which is that part transposed.
  BEOSKIT_NOINLINE void find_sides(SideFinder<T>& finder, const Neurons<T>& neurons,
                                   const Mask& mask, Index start, Index slab, const MaskTile& tile,
                                   Word* by_point) const {
    const Index first_block = start / kWordBits;
    const Index end_block = first_block + ceil_div(tile.rows, kWordBits);
    for (Index first = slab; first < slab + tile.inner; first += together_) {
      const Planes<T> planes = neurons.planes(first, lesser(first + together_, width_));
      const CoarsePlanes coarse = coarse_.from(first);
      if (screen_) screen_->renew(first_block, end_block, first, planes.count, coarse);
      for (Index block = first_block; block < end_block; ++block) {
        Word words[2][kMostMaskNeurons];
        const Sides sides{words[0], words[1]};
        if (screen_) {
          screen_->find(block, first, planes.count, coarse, sides);
          finder.settle(block, planes, sides);
        } else {
          finder.find(block, planes, coarse, sides);
        }
        for (Index k = 0; k < planes.count; k += kWordBits) {
          const Index count = lesser(kWordBits, planes.count - k);
          copy_words(sides.above + k, count, mask.block(block) + first + k);
          Word* target = by_point + (first - slab + k) / kWordBits * tile.stride;
          transpose_words(sides.above + k, count, target + (block - first_block) * kWordBits,
                          kWordBits);
        }
      }
    }
  }

  Packed<T> points_;
  Index width_;
  Index together_;
  std::optional<Screen<T>> screen_;
  Buffer<std::int16_t> integers_;
  Buffer<CoarseBand> bands_;
  CoarsePlanes coarse_;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
