// The network's forward pass: the project kernel, summing v relu(z).
#pragma once

#include "cuda/project.cuh"

namespace beoskit::cuda {

// The bias that goes with weights w on centred data. A whole warp finds it.
template <class T>
BEOSKIT_DEVICE double centred_bias(const Packed<T>& points, const T* w, T b) {
  return b - warp_dot<T>(w, points.centre(), points.d);
}

template <class T>
struct Forward {
  Packed<T> points;
  Parameters<const T> theta;
  Index groups;  // of neurons, each with its own blocks
  double* biases;
  Filter<T>* filters;
  double* partial_outputs;  // (groups, points.stride())

  // A whole warp calls this whenever neuron k has changed.
  BEOSKIT_DEVICE void prepare(Index k) const {
    const double norm = warp_norm(theta.w(k), points.d);
    const double offset = centred_bias(points, theta.w(k), theta.b(k));
    if (lane() > 0) return;
    biases[k] = theta.b(k);
    filters[k] = make_neuron_filter<T>(norm, biases[k], offset, points.extent(), points.d,
                                       filter_error<T>(points.d));
  }

  // f(x_i), once `project_neurons` has run.
  BEOSKIT_DEVICE double output(Index i) const {
    double sum = theta.beta();
    for (Index group = 0; group < groups; ++group)
      sum += partial_outputs[group * points.stride() + i];
    return sum;
  }
};

template <class T>
BEOSKIT_KERNEL void prepare_neurons(Forward<T> forward) {
  if (warp_item() < forward.theta.width) forward.prepare(warp_item());
}

template <class T>
BEOSKIT_TILE_KERNEL(T) void project_neurons(Forward<T> forward, Mask mask) {
  BEOSKIT_BLOCK_MEMORY(outputs, double[kPlaneRuns][kWordBits + 1]);
  const Parameters<const T> theta = forward.theta;
  const Planes<T> planes{theta.w(0), forward.biases, theta.w(0), forward.filters};
  const Index group = blockIdx.x % forward.groups;
  const Index block = blockIdx.x / forward.groups;
  double* own = &outputs[plane_run()][point_run() * kRun];
  for (int i = 0; i < kRun; ++i) own[i] = 0;

  for (Index first = group * kTilePlanes; first < theta.width;
       first += forward.groups * kTilePlanes) {
    Projection<T> tile(forward.points, block, first, theta.width);
    tile.evaluate(planes.scaled, planes.filters);
    T sums[kRun] = {};
    BEOSKIT_UNROLL
    for (int p = 0; p < kRun; ++p) {
      if (!tile.has_plane(p)) continue;
      const T v = theta.v(tile.plane(p));
      BEOSKIT_UNROLL
      for (int i = 0; i < kRun; ++i) sums[i] += (tile.z[p][i] < 0 ? 0 : tile.z[p][i]) * v;
    }
    BEOSKIT_UNROLL
    for (int i = 0; i < kRun; ++i) own[i] += sums[i];
    if (mask.words != nullptr) tile.store(tile.sides(planes).above, mask);
  }

  __syncthreads();
  if (thread() >= kWordBits) return;
  double sum = 0;
  for (const auto& row : outputs) sum += row[thread()];
  forward.partial_outputs[group * forward.points.stride() + block * kWordBits + thread()] = sum;
}

template <class T>
Forward<T> start_forward(Stream& stream, const Packed<T>& points, Parameters<const T> theta) {
  const Index groups =
      lesser(ceil_div(theta.width, kTilePlanes), ceil_div(2 * kWantedBlocks, points.blocks()));
  const Forward<T> forward{points,
                           theta,
                           groups,
                           stream.scratch<double>(theta.width),
                           stream.scratch<Filter<T>>(theta.width),
                           stream.scratch<double>(groups * points.stride())};
  stream.launch(prepare_neurons<T>, blocks_of_warps(theta.width), forward);
  return forward;
}

// Fills the mask too, unless its words are null.
template <class T>
void project(Stream& stream, const Forward<T>& forward, const Mask& mask) {
  stream.launch(project_neurons<T>, forward.points.blocks() * forward.groups, forward, mask);
}

template <class T>
BEOSKIT_KERNEL void store_outputs(Forward<T> forward, double* outputs) {
  if (thread_item() < forward.points.n) outputs[thread_item()] = forward.output(thread_item());
}

template <class T>
void run(Stream& stream, const ProjectJob<T>& job) {
  const Forward<T> forward = start_forward<T>(stream, {job.points}, job.theta);
  project(stream, forward, job.mask);
  stream.launch(store_outputs<T>, blocks_of_threads(job.points.n), forward, job.outputs);
}

}  // namespace beoskit::cuda
