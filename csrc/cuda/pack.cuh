// Centres the data and lays it out for the kernels.
#pragma once

#include "cuda/packed.h"
#include "cuda/threads.cuh"

namespace beoskit::cuda {

// A warp sums 32 columns over every `parts`-th row.
template <class T>
BEOSKIT_KERNEL void sum_columns(Packed<T> points, Index parts, double* sums) {
  const Index part = warp_item() % parts;
  const Index j = warp_item() / parts * kWarpSize + lane();
  if (j >= points.d) return;
  double sum = 0;
  for (Index i = part; i < points.n; i += parts) sum += points.row(i)[j];
  sums[j * parts + part] = sum;
}

template <class T>
BEOSKIT_KERNEL void find_centre(Packed<T> points, Index parts, const double* sums) {
  const Index j = blockIdx.x;
  const double sum = block_total(sums + j * parts, parts);
  if (thread() == 0) points.centre()[j] = static_cast<T>(sum / static_cast<double>(points.n));
}

template <class T>
BEOSKIT_KERNEL void pack_block(Packed<T> points) {
  BEOSKIT_BLOCK_MEMORY(tile, T[kWordBits][kWarpSize + 1]);
  BEOSKIT_BLOCK_MEMORY(distances, double[kThreads]);
  const Index first = blockIdx.x * kWordBits;
  const Index count = lesser(kWordBits, points.n - first);
  const Index point = thread() % kWordBits;
  double distance = 0;
  for (Index start = 0; start < points.d; start += kWarpSize) {
    const Index features = lesser(kWarpSize, points.d - start);
    for (Index i = warp(); i < count && lane() < features; i += kWarps) {
      tile[i][lane()] = points.row(first + i)[start + lane()] - points.centre()[start + lane()];
    }
    __syncthreads();
    for (Index j = thread() / kWordBits; j < features; j += kThreads / kWordBits) {
      const T value = point < count ? tile[point][j] : 0;
      points.column(start + j)[first + point] = value;
      distance = hypot(distance, double{value});  // squares could leave double's range
    }
    __syncthreads();
  }
  distances[thread()] = distance;
  if (thread() < kWordBits) points.column(points.d)[first + point] = point < count ? -1 : 0;
  __syncthreads();
  if (thread() > 0) return;
  static_assert(kThreads == 2 * kWordBits);
  double radius = 0;
  for (Index i = 0; i < count; ++i) {
    radius = fmax(radius, hypot(distances[i], distances[i + kWordBits]));
  }
  points.radii()[blockIdx.x] = static_cast<T>(radius);
}

template <class T>
BEOSKIT_KERNEL void find_extent(Packed<T> points) {
  BEOSKIT_BLOCK_MEMORY(radii, double[kThreads]);
  double radius = 0;
  for (Index block = thread(); block < points.blocks(); block += kThreads) {
    radius = fmax(radius, double{points.radii()[block]});
  }
  radii[thread()] = radius;
  const double centre_norm = warp_norm(points.centre(), points.d);
  __syncthreads();
  if (thread() > 0) return;
  for (const double other : radii) radius = fmax(radius, other);
  points.extent() = {radius, centre_norm};
}

template <class T>
void run(Stream& stream, const PackJob<T>& job) {
  const Packed<T> points{job.points};
  const Index strips = ceil_div(points.d, kWarpSize);
  const Index parts = lesser(points.blocks(), ceil_div(8 * kWantedBlocks * kWarps, strips));
  auto* sums = stream.scratch<double>(points.d * parts);
  stream.launch(sum_columns<T>, blocks_of_warps(strips * parts), points, parts, sums);
  stream.launch(find_centre<T>, points.d, points, parts, sums);
  stream.launch(pack_block<T>, points.blocks(), points);
  stream.launch(find_extent<T>, 1, points);
}

}  // namespace beoskit::cuda
