// Gradients of weighted sums of the outputs, from one mask product.
#pragma once

#include "cpu/mask_product.h"
#include "cpu/neurons.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Writes `scale` times neuron k's part, which is zero where frozen. `sums` is its row of
// `sum_points`, and `offset` its centred bias.
template <class T>
BEOSKIT_INLINE void find_neuron_gradient(const Packed<T>& points, Parameters<const T> theta,
                                         Index k, const T* sums, double offset, double scale,
                                         Trainable trainable, Parameters<T> gradient) {
  const Index d = points.d;
  const T* centre = points.centre();
  const T last = sums[d];
  const auto outer = static_cast<T>(theta.v(k) * scale);
  const T w_factor = trainable.w ? outer : 0;
  const double inner = dot(theta.w(k), sums, d) + offset * last;

  T* d_w = gradient.w(k);
  for (Index j = 0; j < d; ++j) d_w[j] = w_factor * uncentre(sums[j], last, centre[j]);
  gradient.b(k) = trainable.b ? outer * last : 0;
  gradient.v(k) = trainable.v ? static_cast<T>(inner * scale) : 0;
}

template <class T>
void run(Team& team, const GradientJob<T>& job) {
  const Packed<T> points{job.points};
  const double per_point = 1 / static_cast<double>(points.n);
  const Buffer<T> sums(job.theta.width * points.stride());
  sum_points(team, job.mask, points, job.slopes, sums.data());
  for_each_neuron(team, job.theta, [&](Index k) {
    const double offset = centred_bias(points, job.theta.w(k), job.theta.b(k));
    find_neuron_gradient(points, job.theta, k, &sums[k * points.stride()], offset, per_point,
                         {true, true, true, true}, job.gradient);
  });
  const double total = sum_of(points.n, [&](Index i) { return job.slopes[i]; });
  job.gradient.beta() = static_cast<T>(total * per_point);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
