// The forward pass of gradient descent: the mask first, and then the outputs as a mask product.
//
// The mask needs only signs, which the coarse filter and the screen give for far less arithmetic
// than the values would take.
#pragma once

#include <optional>

#include "cpu/neuron_sums.h"
#include "cpu/neurons.h"
#include "cpu/screen.h"
#include "cpu/side_finder.h"
#include "cpu/transpose.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class MaskForward {
 public:
  MaskForward(const Packed<T>& points, const ScreenMemory& memory)
      : points_(points),
        width_(memory.width),
        together_(neurons_together(points)),
        sums_(points, width_),
        integers_(memory.data == nullptr ? width_ * coarse_stride(points.d) : 0),
        bands_(width_),
        coarse_{{integers_.data(), coarse_stride(points.d)}, bands_.data()} {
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

  // Fills the mask, and calls take(i, f(x_i) - beta) for every point.
  template <class Take>
  void run(Team& team, const Neurons<T>& neurons, const Mask& mask, const Take& take) const {
    const Index runs = ceil_div(width_, together_);
    const Index rows = tile_rows(points_.n, kSidePoints, 1, ceil_div(team.threads(), runs));
    const Index blocks = ceil_div(rows, kWordBits);
    const Index tiles = ceil_div(points_.blocks(), blocks);
    team.run(runs * tiles, points_.n * width_ * points_.stride(), [&](Tasks& tasks) {
      SideFinder<T> finder(points_, together_);
      for (Index task = 0; tasks.next(task);) {
        const Index start = task % tiles * blocks;
        find_sides(finder, neurons, mask, task / tiles * together_, start,
                   lesser(start + blocks, points_.blocks()));
      }
    });
    const T* weights = neurons.weights();
    const Dense<T> dense = Dense<T>::like(points_, neurons.planes(0, width_).rows, weights);
    const double* outputs = sums_.find(team, dense, sparse_density<T>(dense.columns),
                                       [&] { return TilesByPoint(mask); });
    // A neuron that is not finite may have no points, and must still show in the outputs.
    const double nan_or_zero =
        sum_of(width_, [&](Index k) { return 0 * neurons.offset(k) * weights[k]; });
    for (Index i = 0; i < points_.n; ++i) take(i, outputs[i] + nan_or_zero);
  }

  void keep_screen() const {
    if (screen_) screen_->keep();
  }

 private:
  // Whole words.
  static Index neurons_together(const Packed<T>& points) {
    Index count = kNeuronGroup;
    while (count > kWordBits && count * points.stride() * Index{sizeof(T)} > kMaskNeuronBytes)
      count /= 2;
    return count;
  }

  // Fills the mask for a run of neurons from `first` on, and blocks [start, end).
  BEOSKIT_NOINLINE void find_sides(SideFinder<T>& finder, const Neurons<T>& neurons,
                                   const Mask& mask, Index first, Index start, Index end) const {
    const Planes<T> planes = neurons.planes(first, lesser(first + together_, width_));
    const CoarsePlanes coarse = coarse_.from(first);
    if (screen_) screen_->renew(start, end, first, planes.count, coarse);
    for (Index block = start; block < end; ++block) {
      Word words[2][kNeuronGroup];  // the mask's own would often wait for another core's cache
      const Sides sides{words[0], words[1]};
      if (screen_) {
        screen_->find(block, first, planes.count, coarse, sides);
        finder.settle(block, planes, sides);
      } else {
        finder.find(block, planes, coarse, sides);
      }
      std::memcpy(mask.block(block) + first, sides.above,
                  static_cast<std::size_t>(planes.count) * sizeof(Word));
    }
  }

  Packed<T> points_;
  Index width_;
  Index together_;
  NeuronSums<T> sums_;
  std::optional<Screen<T>> screen_;
  Buffer<std::int16_t> integers_;
  Buffer<CoarseBand> bands_;
  CoarsePlanes coarse_;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
