// Where a thread is, and sums over warps and blocks. The sums are in double and in a fixed order,
// every thread must take part, and every thread gets the same result.
#pragma once

#include "common/sides.h"
#include "cuda/platform.cuh"
#include "cuda/stream.h"

// Left to choose how many blocks share an SM, ptxas spills registers to fit more of them.
#define BEOSKIT_KERNEL __global__ __launch_bounds__(kThreads, 6)
// For kernels that hold a tile of T in registers.
#define BEOSKIT_TILE_KERNEL(T) __global__ __launch_bounds__(kThreads, sizeof(T) == 4 ? 3 : 2)
#define BEOSKIT_DEVICE __device__ __forceinline__

namespace beoskit::cuda {

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

BEOSKIT_DEVICE int thread() { return static_cast<int>(threadIdx.x); }
BEOSKIT_DEVICE int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
BEOSKIT_DEVICE int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }

// For kernels with a thread, or a warp, for each item.
BEOSKIT_DEVICE Index thread_item() { return Index{blockIdx.x} * kThreads + thread(); }
BEOSKIT_DEVICE Index warp_item() { return Index{blockIdx.x} * kWarps + warp(); }
inline Index blocks_of_threads(Index items) { return ceil_div(items, kThreads); }
inline Index blocks_of_warps(Index items) { return ceil_div(items, kWarps); }

// Sums over each run of `width` lanes.
BEOSKIT_DEVICE double warp_sum(double value, int width = kWarpSize) {
  for (int step = 1; step < width; step *= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

BEOSKIT_DEVICE double block_sum(double value) {
  BEOSKIT_BLOCK_MEMORY(of_warps, double[kWarps]);
  value = warp_sum(value);
  __syncthreads();  // an earlier sum may still be being read
  if (lane() == 0) of_warps[warp()] = value;
  __syncthreads();
  double sum = 0;
  for (const double part : of_warps) sum += part;
  return sum;
}

template <class T>
BEOSKIT_DEVICE double block_total(const T* values, Index count) {
  double sum = 0;
  for (Index e = thread(); e < count; e += kThreads) sum += values[e];
  return block_sum(sum);
}

template <class T>
BEOSKIT_DEVICE double warp_dot(const T* a, const T* b, Index size) {
  double sum = 0;
  for (Index j = lane(); j < size; j += kWarpSize) sum += double{a[j]} * double{b[j]};
  return warp_sum(sum);
}

template <class T>
BEOSKIT_DEVICE double warp_norm(const T* a, Index size) {
  return norm_from_squares(warp_dot(a, a, size), a, size);
}

}  // namespace beoskit::cuda
