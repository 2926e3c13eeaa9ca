// Gradients of weighted sums of the outputs, from one mask product.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

template <class T>
struct Gradient {
  Packed<T> points;
  Parameters<const T> theta;
  Product<T> product;  // of the mask with the points, weighted by their slopes
  Sums<T> sums;
  Parameters<T> result;
  Trainable trainable;
  double per_point;

  static Gradient start(Stream& stream, const Packed<T>& points, Parameters<const T> theta,
                        const Mask& mask, T* result, Trainable trainable, double scale) {
    const Product<T> product = start_product(stream, mask, points);
    const double per_point = scale / static_cast<double>(points.n);
    return {points,           theta,     product,  Sums<T>::allocate(stream, product),
            theta.at(result), trainable, per_point};
  }

  template <class Source>
  void sum(Stream& stream, const Source& weighted_points) const {
    write(stream, weighted_points, product.terms);
    multiply(stream, product, sums);
  }

  // A warp finds neuron k's part, zero where frozen. `offset` is its centred bias. Each lane
  // returns its share of the squares.
  BEOSKIT_DEVICE double find_neuron(Index k, double offset) const {
    const double last = sums.at(k, points.d);
    const double outer = theta.v(k) * per_point;
    double inner = 0;
    double squares = 0;
    for (Index j = lane(); j < points.d; j += kWarpSize) {
      const double sum = sums.at(k, j);
      const double slope = outer * uncentre<double>(sum, last, points.centre()[j]);
      const double d_w = result.w(k)[j] = trainable.w ? static_cast<T>(slope) : 0;
      inner += theta.w(k)[j] * sum;
      squares += d_w * d_w;
    }
    inner = (warp_sum(inner) + offset * last) * per_point;
    if (lane() > 0) return squares;
    const double d_b = result.b(k) = trainable.b ? static_cast<T>(outer * last) : 0;
    const double d_v = result.v(k) = trainable.v ? static_cast<T>(inner) : 0;
    return squares + d_b * d_b + d_v * d_v;
  }

  // A block finds it.
  BEOSKIT_DEVICE T beta_part() const {
    const double total = block_total(product.terms.weight_parts, product.terms.parts());
    return trainable.beta ? static_cast<T>(total * per_point) : 0;
  }
};

template <class T>
BEOSKIT_KERNEL void finish_gradient(Gradient<T> gradient) {
  const Parameters<const T> theta = gradient.theta;
  if (const Index k = warp_item(); k < theta.width) {
    gradient.find_neuron(k, centred_bias(gradient.points, theta.w(k), theta.b(k)));
  }
  if (blockIdx.x > 0) return;
  const T d_beta = gradient.beta_part();
  if (thread() == 0) gradient.result.beta() = d_beta;
}

template <class T>
void run(Stream& stream, const GradientJob<T>& job) {
  const Packed<T> points{job.points};
  const auto gradient = Gradient<T>::start(stream, points, job.theta, job.mask, job.gradient.data,
                                           {true, true, true, true}, 1);
  gradient.sum(stream, WeightedPoints<T>{points, job.slopes});
  stream.launch(finish_gradient<T>, blocks_of_warps(job.theta.width), gradient);
}

}  // namespace beoskit::cuda
