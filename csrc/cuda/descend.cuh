// Gradient descent: five launches a step, and no word with the host.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

template <class T>
struct Descent {
  DescendJob<T> job;
  Forward<T> forward;
  Sums<T> sums;
  T* residuals;
  Parameters<T> gradient;
  // Sums over the points and over the neurons are left in parts, one for each block.
  Index point_blocks;
  Index neuron_blocks;
  double* residual_parts;  // (2, point_blocks): of r, and of r^2
  double* square_parts;    // (neuron_blocks): of the gradient's squares

  BEOSKIT_DEVICE double per_point() const { return job.scale / static_cast<double>(job.points.n); }
};

template <class T>
BEOSKIT_KERNEL void find_residuals(Descent<T> descent) {
  double sum = 0;
  double squares = 0;
  for (Index i = thread_item(); i < descent.job.points.n; i += descent.point_blocks * kThreads) {
    const T residual = static_cast<T>(descent.forward.output(i) - descent.job.labels[i]);
    descent.residuals[i] = residual;
    sum += residual;
    squares += double{residual} * residual;
  }
  sum = block_sum(sum);
  squares = block_sum(squares);
  if (thread() > 0) return;
  descent.residual_parts[blockIdx.x] = sum;
  descent.residual_parts[descent.point_blocks + blockIdx.x] = squares;
}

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
  const Index parts = descent.point_blocks;
  const double beta = block_total(descent.residual_parts, parts) * descent.per_point();
  const double loss = block_total(descent.residual_parts + parts, parts) * descent.per_point() / 2;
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
  descent.residuals = stream.scratch<T>(points.n);
  const auto product = Product<T>::filling(mask, weighted_points<T>(points, descent.residuals));
  descent.sums = Sums<T>::allocate(stream, product);
  descent.gradient = job.theta.at(stream.scratch<T>(job.theta.size()));
  descent.point_blocks = lesser(blocks_of_threads(points.n), 4 * kWantedBlocks);
  descent.neuron_blocks = lesser(blocks_of_warps(width), 4 * kWantedBlocks);
  descent.residual_parts = stream.scratch<double>(2 * descent.point_blocks);
  descent.square_parts = stream.scratch<double>(descent.neuron_blocks);

  for (Index step = 0; step < job.steps; ++step) {
    project(stream, descent.forward, mask);
    stream.launch(find_residuals<T>, descent.point_blocks, descent);
    multiply(stream, product, descent.sums);
    stream.launch(differentiate<T>, descent.neuron_blocks, descent);
    stream.launch(move<T>, blocks_of_warps(width), descent, step);
    stream.pace(2 * points.n * job.theta.size() + 5 * kLaunchWork);
  }
}

}  // namespace beoskit::cuda
