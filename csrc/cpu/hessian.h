// Hessian-vector products: two mask products on a stored mask, in centred coordinates.
// HessianJob has the formulas.
#pragma once

#include "cpu/forward.h"
#include "cpu/mask_product.h"
#include "cpu/neuron_sums.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class HessianProduct {
 public:
  HessianProduct(Team& team, const HessianJob<T>& job)
      : team_(team),
        job_(job),
        points_{job.points},
        sums_(points_, job.theta.width),
        biases_(job.theta.width),
        rows_(job.theta.width * points_.stride()),
        changes_(points_.n) {}

  void multiply(Parameters<const T> vector, Parameters<T> product) const {
    for_each_neuron(team_, job_.theta, [&](Index k) { find_tangent(k, vector); });
    const auto tile_of = [&](Range points, Index first) {
      return MaskTile::of(job_.by_point, points, first, kNeuronGroup);
    };
    const Dense<T> tangents = Dense<T>::like(points_, rows_.data());
    const double* sums =
        sums_.find(team_, tangents, sparse_density<T>(job_.by_point, tangents.columns),
                   [&] { return tile_of; });
    for (Index i = 0; i < points_.n; ++i) changes_[i] = static_cast<T>(sums[i] + vector.beta());
    sum_points(team_, job_.by_neuron, points_, changes_.data(), rows_.data());
    for_each_neuron(team_, job_.theta, [&](Index k) { finish_neuron(k, vector, product); });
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
    T* tangent = rows_.data() + k * points_.stride();
    std::memset(tangent + points_.stride() - padded<T>(1), 0, kLineBytes);  // for the padding
    for (Index j = 0; j < d; ++j) tangent[j] = v * d_w[j] + d_v * w[j];
    biases_[k] = centred_bias(points_, w, job_.theta.b(k));
    tangent[d] = static_cast<T>(v * centred_bias(points_, d_w, vector.b(k)) + d_v * biases_[k]);
  }

  void finish_neuron(Index k, Parameters<const T> vector, Parameters<T> product) const {
    const Index d = points_.d;
    const T* centre = points_.centre();
    const T* sums = &rows_[k * points_.stride()];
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
  NeuronSums<T> sums_;
  Buffer<double> biases_;  // centred
  Buffer<T> rows_;         // A, and then S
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
