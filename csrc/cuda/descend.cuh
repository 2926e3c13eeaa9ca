// Gradient descent: five launches a step, and no word with the host.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/gradient.cuh"

namespace beoskit::cuda {

template <class T>
struct Descent {
  DescendJob<T> job;
  Forward<T> forward;
  Gradient<T> gradient;
  Index neuron_blocks;
  double* square_parts;  // (neuron_blocks): each block's sum of the gradient's squares
};

// The points, times their residuals.
template <class T>
struct Residuals {
  Forward<T> forward;
  const T* labels;

  BEOSKIT_DEVICE PointRow<T> row(Index /*member*/, Index i) const {
    return {forward.points, i, static_cast<T>(forward.output(i) - labels[i])};
  }
};

template <class T>
BEOSKIT_KERNEL void differentiate(Descent<T> descent) {
  double squares = 0;
  for (Index k = warp_item(); k < descent.job.theta.width; k += descent.neuron_blocks * kWarps) {
    squares += descent.gradient.find_neuron(k, descent.forward.filters[k].offset);
  }
  squares = block_sum(squares);
  if (thread() == 0) descent.square_parts[blockIdx.x] = squares;
}

// Every block adds up the same parts for itself, which saves a launch.
template <class T>
BEOSKIT_KERNEL void move(Descent<T> descent, Index index) {
  const DescendJob<T>& job = descent.job;
  const Gradient<T>& gradient = descent.gradient;
  const Terms<T>& terms = gradient.product.terms;
  const T d_beta = gradient.beta_part();
  const double loss =
      block_total(terms.weight_parts + terms.parts(), terms.parts()) * gradient.per_point / 2;
  const double gradient_norm =
      sqrt(block_total(descent.square_parts, descent.neuron_blocks) + double{d_beta} * d_beta);
  if (thread_item() == 0) {
    job.records[2 * index] = loss;
    job.records[2 * index + 1] = gradient_norm;
    gradient.result.beta() = d_beta;
  }
  const Index k = warp_item();
  if (has_diverged(loss, gradient_norm) || k >= job.theta.width) return;

  const Step<T> step(job, index, gradient_norm);
  const T* slope = gradient.result.data;
  for (Index j = lane(); j < job.theta.d && job.trainable.w; j += kWarpSize) {
    step.move(job.theta.w(k)[j], slope);
  }
  if (lane() == 0 && job.trainable.b) step.move(job.theta.b(k), slope);
  if (lane() == 0 && job.trainable.v) step.move(job.theta.v(k), slope);
  if (thread_item() == 0 && job.trainable.beta) step.move(job.theta.beta(), slope);
  __syncwarp();
  descent.forward.prepare(k);
}

template <class T>
void run(Stream& stream, const DescendJob<T>& job) {
  const Packed<T> points{job.points};
  const Index width = job.theta.width;
  const Mask mask{stream.scratch<Word>(points.blocks() * width), width, points.n};
  Descent<T> descent{};
  descent.job = job;
  descent.forward = start_forward(stream, points, job.theta.template at<const T>(job.theta.data));
  descent.gradient =
      Gradient<T>::start(stream, points, descent.forward.theta, mask,
                         stream.scratch<T>(job.theta.size()), job.trainable, job.scale);
  descent.neuron_blocks = lesser(blocks_of_warps(width), 4 * kWantedBlocks);
  descent.square_parts = stream.scratch<double>(descent.neuron_blocks);

  for (Index step = 0; step < job.steps; ++step) {
    project(stream, descent.forward, mask);
    descent.gradient.sum(stream, Residuals<T>{descent.forward, job.labels});
    stream.launch(differentiate<T>, descent.neuron_blocks, descent);
    stream.launch(move<T>, blocks_of_warps(width), descent, step);
    stream.pace(2 * points.n * job.theta.size() + 5 * kLaunchWork);
  }
}

}  // namespace beoskit::cuda
