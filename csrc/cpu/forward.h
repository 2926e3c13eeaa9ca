// The network's forward pass: the projection, summing v relu(z).
#pragma once

#include <optional>

#include "cpu/mask_forward.h"
#include "cpu/neurons.h"
#include "cpu/side_finder.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
BEOSKIT_NOINLINE void add_outputs(const Packed<T>& points, Index block, const Planes<T>& planes,
                                  const T* weights, Sides sides, double* outputs) {
  Vector<T> sums[kWordBits / kLanes<T>] = {};
  project<Bands::kOfBulk>(points, block, planes, FirstPlanes{planes.count}, sides,
                          [&](Index k, Index lane, Vector<T> z) BEOSKIT_INLINE_LAMBDA {
                            sums[lane / kLanes<T>] += relu<T>(z) * weights[k];
                          });
  T lanes[kWordBits];
  std::memcpy(lanes, sums, sizeof sums);
  for (Index i = 0; i < kWordBits; ++i) outputs[i] += lanes[i];
}

// Adds f(x_i) - beta to the outputs of one block.
template <class T>
BEOSKIT_NOINLINE void forward_block(Team& team, const Packed<T>& points, const Neurons<T>& neurons,
                                    const Mask& mask, Index block, SideFinder<T>& finder,
                                    double* outputs) {
  Word words[2][kNeuronChunk];
  for (Index first = 0; first < neurons.width() && !team.cancelled(); first += kNeuronChunk) {
    const Planes<T> planes = neurons.planes(first, lesser(first + kNeuronChunk, neurons.width()));
    const Sides sides{mask.words == nullptr ? words[0] : mask.block(block) + first, words[1]};
    add_outputs(points, block, planes, neurons.weights() + first, sides, outputs);
    if (mask.words != nullptr) finder.settle(block, planes, sides);
  }
}

// Calls take(i, f(x_i) - beta) for every point, and fills the mask unless its words are null.
template <class T, class Take>
void forward(Team& team, const Packed<T>& points, const Neurons<T>& neurons, const Mask& mask,
             const Take& take) {
  const Index block_cost = kWordBits * neurons.width() * (points.d + 8);
  const Index in_task = ceil_div(kLeastParallelCost, block_cost);
  team.run(ceil_div(points.blocks(), in_task), points.blocks() * block_cost, [&](Tasks& tasks) {
    SideFinder<T> finder(points, kNeuronChunk);
    for (Index task = 0; tasks.next(task);) {
      const Index last_block = lesser((task + 1) * in_task, points.blocks());
      for (Index block = task * in_task; block < last_block; ++block) {
        double outputs[kWordBits] = {};
        forward_block(team, points, neurons, mask, block, finder, outputs);
        const Index start = block * kWordBits;
        for (Index i = 0; i < lesser(kWordBits, points.n - start); ++i) take(start + i, outputs[i]);
      }
    }
  });
}

template <class T>
void run(Team& team, const ProjectJob<T>& job) {
  const Packed<T> points{job.points};
  const Neurons<T> neurons(points, job.theta);
  const Index width = job.theta.width;
  std::optional<MaskForward<T>> by_mask;
  if (job.is_step && finds_mask_first(points.n, points.d, width)) {
    by_mask.emplace(points, ScreenMemory{job.screen, points.n, points.d, width});
  }
  for_neurons(team, job.theta, [&](Index first, Index last) {
    neurons.read(first, last);
    if (by_mask) by_mask->follow(neurons, first, last);
  });
  const auto take = [&](Index i, double output) { job.outputs[i] = output + job.theta.beta(); };
  if (by_mask) {
    by_mask->run(team, neurons, job.mask, take);
    by_mask->keep_screen();
  } else {
    forward(team, points, neurons, job.mask, take);
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
