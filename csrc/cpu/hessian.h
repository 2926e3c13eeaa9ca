// Hessian-vector products: two mask products on a stored mask, in centred coordinates.
// HessianJob has the formulas.
#pragma once

#include "cpu/forward.h"
#include "cpu/mask_product.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class HessianProduct {
 public:
  HessianProduct(Team& team, const HessianJob<T>& job)
      : team_(team),
        job_(job),
        points_{job.points},
        biases_(job.theta.width),
        tangents_(job.theta.width * points_.stride()),
        changes_(points_.n) {}

  void multiply(Parameters<const T> vector, Parameters<T> product) const {
    const Index d = points_.d;
    team_.for_ranges(job_.theta.width, kNeuronTask, (d + 16) * kStreamCost,
                     [&](Index first, Index last) {
                       for (Index k = first; k < last; ++k) find_tangent(k, vector);
                     });
    mask_product(team_, job_.by_point, Dense<T>{tangents_.data(), nullptr, d + 1},
                 [&](Index i, const T* sums) {
                   changes_[i] =
                       static_cast<T>(dot<T>(points_.centred(i), sums, d + 1) + vector.beta());
                 });
    mask_product(team_, job_.by_neuron, weighted_points(points_, changes_.data()),
                 [&](Index k, const T* sums) { finish_neuron(k, sums, vector, product); });
    const double total = sum_of(points_.n, [&](Index i) { return changes_[i]; });
    product.beta() = static_cast<T>(total * per_point());
  }

 private:
  double per_point() const { return job_.scale / static_cast<double>(points_.n); }

  void find_tangent(Index k, Parameters<const T> vector) const {
    const Index d = points_.d;
    const T* w = job_.theta.w(k);
    const T* d_w = vector.w(k);
    const T v = job_.theta.v(k);
    const T d_v = vector.v(k);
    T* tangent = tangents_.data() + k * points_.stride();
    std::memset(tangent + points_.stride() - padded<T>(1), 0, kLineBytes);  // for the padding
    for (Index j = 0; j < d; ++j) tangent[j] = v * d_w[j] + d_v * w[j];
    biases_[k] = centred_bias(points_, w, job_.theta.b(k));
    tangent[d] = static_cast<T>(v * centred_bias(points_, d_w, vector.b(k)) + d_v * biases_[k]);
  }

  void finish_neuron(Index k, const T* sums, Parameters<const T> vector,
                     Parameters<T> product) const {
    const Index d = points_.d;
    const T* centre = points_.centre();
    const T* coupling = job_.coupling + k * (d + 1);
    const T last = sums[d];
    const auto v = static_cast<T>(job_.theta.v(k) * per_point());
    const auto d_v = static_cast<T>(vector.v(k) * job_.scale);

    T* w_part = product.w(k);
    for (Index j = 0; j < d; ++j) {
      w_part[j] = v * uncentre(sums[j], last, centre[j]) + d_v * coupling[j];
    }
    product.b(k) = v * last + d_v * coupling[d];
    const double fitted = dot(job_.theta.w(k), sums, d) + biases_[k] * last;
    const double coupled = dot(vector.w(k), coupling, d) + double{vector.b(k)} * coupling[d];
    product.v(k) = static_cast<T>(fitted * per_point() + coupled * job_.scale);
  }

  Team& team_;
  HessianJob<T> job_;
  Packed<T> points_;
  Buffer<double> biases_;  // centred
  Buffer<T> tangents_;     // A
  Buffer<T> changes_;      // s
};

template <class T>
void run(Team& team, const HessianJob<T>& job) {
  const auto multiply = [&](const HessianProduct<T>& hessian, Index j) {
    const Index start = j * job.theta.size();
    hessian.multiply(job.theta.at(job.vectors + start), job.theta.at(job.products + start));
  };
  // As far as they go round, whole vectors are dealt to the threads, which then never wait.
  const Index dealt = job.count / team.threads() * team.threads();
  team.run(dealt, dealt * (job.points.n + 16 * kStreamCost) * job.theta.size(), [&](Tasks& tasks) {
    if (dealt == 0) return;
    Team alone = team.member();
    const HessianProduct<T> hessian(alone, job);
    for (Index j = 0; tasks.next(j);) multiply(hessian, j);
  });
  if (dealt == job.count) return;
  const HessianProduct<T> hessian(team, job);
  for (Index j = dealt; j < job.count; ++j) multiply(hessian, j);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
