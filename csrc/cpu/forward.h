// The network's forward pass: the project kernel, summing v relu(z).
#pragma once

#include "common/jobs.h"
#include "cpu/buffer.h"
#include "cpu/project.h"
#include "cpu/reductions.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// The bias that goes with weights w on centred data.
template <class T>
BEOSKIT_INLINE double centred_bias(const Packed<T>& points, const T* w, T b) {
  return b - dot(w, points.centre(), points.d);
}

template <class T>
struct OutputSink {
  const T* v;
  Word* words;
  Vector<T> sums[kWordBits / kLanes<T>] = {};

  BEOSKIT_INLINE void add(Index k, Index lane, Vector<T> z, Vector<T> /*band*/) {
    sums[lane / kLanes<T>] += relu<T>(z) * v[k];
  }
  BEOSKIT_INLINE void add_rechecked(Index /*k*/, double /*value*/) {}
  BEOSKIT_INLINE void store(Index k, Word above, Word /*below*/) {
    if (words != nullptr) words[k] = above;
  }
};

template <class T>
class Forward {
 public:
  Forward(Team& team, const Packed<T>& points, Parameters<const T> theta)
      : team_(team), points_(points), theta_(theta), biases_(theta.width), filters_(theta.width) {
    update_neurons([](Index) {});
  }

  // Calls change(k) on every neuron, which may alter that neuron's parameters.
  template <class Change>
  void update_neurons(const Change& change) {
    const Index d = points_.d;
    const double error = filter_error<T>(d);
    team_.for_ranges(
        theta_.width, kNeuronTask, (d + 32) * kStreamCost, [&](Index first, Index last) {
          for (Index k = first; k < last; ++k) {
            change(k);
            const T* w = theta_.w(k);
            biases_[k] = theta_.b(k);
            filters_[k] =
                make_neuron_filter<T>(norm(w, d), biases_[k], centred_bias(points_, w, theta_.b(k)),
                                      points_.extent(), d, error);
          }
        });
  }

  // As `centred_bias`, except for an all-zero neuron, which no point activates.
  T offset(Index k) const { return filters_[k].offset; }

  // Calls take(i, f(x_i)) for every point, and fills the mask unless its words are null.
  template <class Take>
  void run(const Mask& mask, const Take& take) const {
    const Index block_cost = kWordBits * theta_.width * (points_.d + 8);
    const Index blocks_in_task = ceil_div(kLeastParallelCost, greater(block_cost, 1));
    team_.for_ranges(points_.blocks(), blocks_in_task, block_cost, [&](Index first, Index last) {
      for (Index block = first; block < last; ++block) {
        double outputs[kWordBits] = {};
        add_outputs(block, mask.words == nullptr ? nullptr : mask.block(block), outputs);
        const Index start = block * kWordBits;
        const Index count = lesser(kWordBits, points_.n - start);
        for (Index i = 0; i < count; ++i) take(start + i, outputs[i] + theta_.beta());
      }
    });
  }

 private:
  void add_outputs(Index block, Word* words, double* outputs) const {
    const Packed<T> points = points_;
    const Planes<T> planes{theta_.w(0), biases_.data(), theta_.w(0), filters_.data()};
    for (Index first = 0; first < theta_.width && !team_.cancelled(); first += kNeuronChunk) {
      OutputSink<T> sink{&theta_.v(0), words};
      project_block(points, block, planes, first, lesser(first + kNeuronChunk, theta_.width), sink);
      T sums[kWordBits];
      std::memcpy(sums, sink.sums, sizeof sums);
      for (Index i = 0; i < kWordBits; ++i) outputs[i] += sums[i];
    }
  }

  Team& team_;
  Packed<T> points_;
  Parameters<const T> theta_;
  Buffer<double> biases_;
  Buffer<Filter<T>> filters_;
};

template <class T>
void run(Team& team, const ProjectJob<T>& job) {
  const Forward<T> forward(team, {job.points}, job.theta);
  forward.run(job.mask, [&](Index i, double output) { job.outputs[i] = output; });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
