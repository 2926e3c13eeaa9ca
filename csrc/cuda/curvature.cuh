// Prepares a Hessian: the masks, the coupling, and the sizes of its terms.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/mask_product.cuh"
#include "cuda/transpose.cuh"

namespace beoskit::cuda {

template <class T>
struct Curvature {
  CurvatureJob<T> job;
  Forward<T> forward;
  Index splits;
  T* shares;             // each residual over n
  double* mean_squares;  // (d + 1, splits), parts of those of x - centre and then of the residuals
  NeuronSizes* of_neuron;
};

// A block takes one split of a column.
template <class T>
BEOSKIT_KERNEL void square_columns(Curvature<T> curvature) {
  const Packed<T>& points = curvature.forward.points;
  const Index j = blockIdx.x / curvature.splits;
  const Index first = blockIdx.x % curvature.splits * kThreads + thread();
  const double per_point = 1 / static_cast<double>(points.n);
  double sum = 0;
  for (Index i = first; i < points.n; i += curvature.splits * kThreads) {
    const double entry =
        j < points.d ? points.column(j)[i] : curvature.forward.output(i) - curvature.job.labels[i];
    if (j == points.d) curvature.shares[i] = static_cast<T>(entry * per_point);
    sum += entry * entry;
  }
  sum = block_sum(sum);
  if (thread() == 0) curvature.mean_squares[blockIdx.x] = sum * per_point;
}

template <class T>
BEOSKIT_KERNEL void measure_neurons(Curvature<T> curvature) {
  const CurvatureJob<T>& job = curvature.job;
  const Packed<T>& points = curvature.forward.points;
  const Index k = warp_item();
  if (k >= job.theta.width) return;
  const T* w = job.theta.w(k);
  double active = 0;
  for (Index block = lane(); block < points.blocks(); block += kWarpSize) {
    active += __popcll(job.by_neuron.block(block)[k]);
  }
  double spread = 0;
  for (Index e = lane(); e < points.d * curvature.splits; e += kWarpSize) {
    const double weight = w[e / curvature.splits];
    spread += weight * weight * curvature.mean_squares[e];
  }
  const double rate = warp_sum(active) / static_cast<double>(points.n);
  spread = warp_sum(spread);
  const double offset = centred_bias(points, w, job.theta.b(k));
  const double w_norm = warp_norm(w, points.d);
  if (lane() > 0) return;
  curvature.of_neuron[k] = NeuronSizes::of(rate, job.theta.v(k), spread, offset, w_norm);
}

template <class T>
BEOSKIT_KERNEL void total_sizes(Curvature<T> curvature) {
  const Packed<T>& points = curvature.forward.points;
  NeuronSizes own{};
  for (Index k = thread(); k < curvature.job.theta.width; k += kThreads) {
    own.add(curvature.of_neuron[k]);
  }
  const NeuronSizes neurons{block_sum(own.v_squares), block_sum(own.z_squares),
                            block_sum(own.products), block_max(own.weight)};
  const Index of_x = points.d * curvature.splits;
  const double spread = block_total(curvature.mean_squares, of_x);
  const double square_residual = block_total(curvature.mean_squares + of_x, curvature.splits);
  if (thread() > 0) return;
  *curvature.job.sizes =
      TermSizes::of(neurons, spread, points.extent().centre_norm, square_residual);
}

template <class T>
void run(Stream& stream, const CurvatureJob<T>& job) {
  const Packed<T> points{job.points};
  const Index columns = points.d + 1;
  const Index splits = shares_to_fill(columns, blocks_of_threads(points.n));
  const Curvature<T> curvature{job,
                               start_forward(stream, points, job.theta),
                               splits,
                               stream.scratch<T>(points.n),
                               stream.scratch<double>(columns * splits),
                               stream.scratch<NeuronSizes>(job.theta.width)};
  project(stream, curvature.forward, job.by_neuron);
  stream.launch(square_columns<T>, columns * splits, curvature);
  run(stream, MaskProductJob<T>{job.points, job.by_neuron, curvature.shares, job.coupling});
  run(stream, TransposeJob{job.by_neuron, job.by_point});
  stream.launch(measure_neurons<T>, blocks_of_warps(job.theta.width), curvature);
  stream.launch(total_sizes<T>, 1, curvature);
}

}  // namespace beoskit::cuda
