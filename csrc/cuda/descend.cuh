// Gradient descent: five launches a step, and no word with the host.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

template <class T>
struct Descent {
  DescendJob<T> job;
  Forward<T> forward;
  Terms<T> terms;  // weighted by the residuals
  Sums<T> sums;
  Parameters<T> gradient;
  Index neuron_blocks;
  double* square_parts;  // (neuron_blocks): each block's sum of the gradient's squares

  BEOSKIT_DEVICE double per_point() const { return job.scale / static_cast<double>(job.points.n); }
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

// A warp finds neuron k's gradient, zero where frozen. Each lane returns its share of the squares.
template <class T>
BEOSKIT_DEVICE double differentiate_neuron(const Descent<T>& descent, Index k) {
  const DescendJob<T>& job = descent.job;
  const Index d = job.points.d;
  const double last = descent.sums.at(k, d);
  const double outer = job.theta.v(k) * descent.per_point();
  double inner = 0;
  double squares = 0;
  for (Index j = lane(); j < d; j += kWarpSize) {
    const double sum = descent.sums.at(k, j);
    const double slope = outer * uncentre<double>(sum, last, descent.forward.points.centre()[j]);
    const double d_w = descent.gradient.w(k)[j] = job.trainable.w ? static_cast<T>(slope) : 0;
    inner += job.theta.w(k)[j] * sum;
    squares += d_w * d_w;
  }
  inner = (warp_sum(inner) + descent.forward.filters[k].offset * last) * descent.per_point();
  if (lane() > 0) return squares;
  const double d_b = descent.gradient.b(k) = job.trainable.b ? static_cast<T>(outer * last) : 0;
  const double d_v = descent.gradient.v(k) = job.trainable.v ? static_cast<T>(inner) : 0;
  return squares + d_b * d_b + d_v * d_v;
}

template <class T>
BEOSKIT_KERNEL void differentiate(Descent<T> descent) {
  double squares = 0;
  for (Index k = warp_item(); k < descent.job.theta.width; k += descent.neuron_blocks * kWarps) {
    squares += differentiate_neuron(descent, k);
  }
  squares = block_sum(squares);
  if (thread() == 0) descent.square_parts[blockIdx.x] = squares;
}

// Every block adds up the same parts for itself, which saves a launch.
template <class T>
BEOSKIT_KERNEL void move(Descent<T> descent, Index index) {
  const DescendJob<T>& job = descent.job;
  const Index parts = descent.terms.parts();
  const double* residuals = descent.terms.weight_parts;
  const double beta = block_total(residuals, parts) * descent.per_point();
  const double loss = block_total(residuals + parts, parts) * descent.per_point() / 2;
  const T d_beta = job.trainable.beta ? static_cast<T>(beta) : 0;
  const double gradient_norm =
      sqrt(block_total(descent.square_parts, descent.neuron_blocks) + double{d_beta} * d_beta);
  if (thread_item() == 0) {
    job.records[2 * index] = loss;
    job.records[2 * index + 1] = gradient_norm;
    descent.gradient.beta() = d_beta;
  }
  const Index k = warp_item();
  if (has_diverged(loss, gradient_norm) || k >= job.theta.width) return;

  const Step<T> step(job, index, gradient_norm);
  const T* slope = descent.gradient.data;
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
  const Product<T> product = start_product(stream, mask, points);
  descent.terms = product.terms;
  descent.sums = Sums<T>::allocate(stream, product);
  descent.gradient = job.theta.at(stream.scratch<T>(job.theta.size()));
  descent.neuron_blocks = lesser(blocks_of_warps(width), 4 * kWantedBlocks);
  descent.square_parts = stream.scratch<double>(descent.neuron_blocks);

  for (Index step = 0; step < job.steps; ++step) {
    project(stream, descent.forward, mask);
    write(stream, Residuals<T>{descent.forward, job.labels}, product.terms);
    multiply(stream, product, descent.sums);
    stream.launch(differentiate<T>, descent.neuron_blocks, descent);
    stream.launch(move<T>, blocks_of_warps(width), descent, step);
    stream.pace(2 * points.n * job.theta.size() + 5 * kLaunchWork);
  }
}

}  // namespace beoskit::cuda
