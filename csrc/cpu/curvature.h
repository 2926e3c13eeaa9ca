// Prepares a Hessian: the masks, the coupling, and the sizes of its terms.
#pragma once

#include "cpu/centre.h"
#include "cpu/forward.h"
#include "cpu/mask_product.h"
#include "cpu/transpose.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Fills the mask and each residual over n, and returns the mean square of the residuals.
template <class T>
double find_residuals(Team& team, const CurvatureJob<T>& job, T* shares) {
  const Index n = job.points.n;
  const double per_point = 1 / static_cast<double>(n);
  const Buffer<double> residuals(n);
  run(team, ProjectJob<T>{job.points, job.theta, residuals.data(), job.by_neuron});
  for (Index i = 0; i < n; ++i) {
    residuals[i] -= job.labels[i];
    shares[i] = static_cast<T>(residuals[i] * per_point);
  }
  return dot(residuals.data(), residuals.data(), n) * per_point;
}

// The sizes of the terms of neurons [first, last), which are at most kNeuronRun.
template <class T>
BEOSKIT_NOINLINE NeuronSizes measure_neurons(const CurvatureJob<T>& job, const double* variances,
                                             Index first, Index last) {
  const Packed<T> points{job.points};
  const Index d = points.d;
  Index active[kNeuronRun] = {};
  for (Index block = 0; block < points.blocks(); ++block) {
    const Word* words = job.by_neuron.block(block);
    for (Index k = first; k < last; ++k) active[k - first] += count_bits(words[k]);
  }
  NeuronSizes sizes{};
  for (Index k = first; k < last; ++k) {
    const T* w = job.theta.w(k);
    const double spread = sum_of(d, [&](Index j) { return double{w[j]} * w[j] * variances[j]; });
    const double rate = static_cast<double>(active[k - first]) / static_cast<double>(points.n);
    const double offset = centred_bias(points, w, job.theta.b(k));
    sizes.add(NeuronSizes::of(rate, job.theta.v(k), spread, offset, norm(w, d)));
  }
  return sizes;
}

template <class T>
void run(Team& team, const CurvatureJob<T>& job) {
  const Packed<T> points{job.points};
  const Buffer<T> shares(points.n);
  const double square_residual = find_residuals(team, job, shares.data());
  run(team, MaskProductJob<T>{job.points, job.by_neuron, shares.data(), job.coupling});
  run(team, TransposeJob{job.by_neuron, job.by_point});

  const Buffer<double> variances(points.d);
  find_column_means(team, points, variances.data(), [&](Index i, Index j) {
    const double entry = points.centred(i)[j];
    return entry * entry;
  });
  const Index runs = ceil_div(job.theta.width, kNeuronRun);
  const Buffer<NeuronSizes> of_run(runs);
  for_neurons(team, job.theta, [&](Index first, Index last) {
    of_run[first / kNeuronRun] = measure_neurons(job, variances.data(), first, last);
  });
  NeuronSizes neurons{};
  for (Index index = 0; index < runs; ++index) neurons.add(of_run[index]);
  const double spread = sum_of(points.d, [&](Index j) { return variances[j]; });
  *job.sizes = TermSizes::of(neurons, spread, points.extent().centre_norm, square_residual);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
