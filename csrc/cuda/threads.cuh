// Where a thread is, and sums over warps and blocks. The sums are in double and in a fixed order,
// every thread must take part, and every thread gets the same result.
#pragma once

#include "common/sides.h"
#include "cuda/platform.cuh"
#include "cuda/stream.h"

// Left to choose how many blocks share an SM, ptxas spills registers to fit more of them.
#define BEOSKIT_KERNEL __global__ __launch_bounds__(kThreads, 6)
// For kernels that hold a tile in registers: 3 blocks leave a thread 168 of them, and 2 leave 255.
#define BEOSKIT_TILE_KERNEL(blocks) __global__ __launch_bounds__(kThreads, blocks)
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

// Into how many shares to cut each of `jobs` blocks' `items`, so that the card is full.
inline Index shares_to_fill(Index jobs, Index items) {
  return lesser(items, ceil_div(2 * kWantedBlocks, jobs));
}

// A bit for each lane where the condition holds.
BEOSKIT_DEVICE unsigned lanes_with(bool condition) { return __ballot_sync(kWholeWarp, condition); }
BEOSKIT_DEVICE Index from_lane(Index value, int source) {
  return __shfl_sync(kWholeWarp, value, source);
}

// Joins the values of each run of `width` lanes.
template <class Join>
BEOSKIT_DEVICE double warp_fold(double value, int width, const Join& join) {
  for (int step = 1; step < width; step *= 2) {
    value = join(value, __shfl_xor_sync(kWholeWarp, value, step));
  }
  return value;
}

template <class Join>
BEOSKIT_DEVICE double block_fold(double value, const Join& join) {
  BEOSKIT_BLOCK_MEMORY(of_warps, double[kWarps]);
  value = warp_fold(value, kWarpSize, join);
  __syncthreads();  // an earlier result may still be being read
  if (lane() == 0) of_warps[warp()] = value;
  __syncthreads();
  double joined = 0;
  for (const double part : of_warps) joined = join(joined, part);
  return joined;
}

BEOSKIT_DEVICE double warp_sum(double value, int width = kWarpSize) {
  return warp_fold(value, width, [](double a, double b) { return a + b; });
}

BEOSKIT_DEVICE double block_sum(double value) {
  return block_fold(value, [](double a, double b) { return a + b; });
}

// Of values that are not negative.
BEOSKIT_DEVICE double block_max(double value) {
  return block_fold(value, [](double a, double b) { return fmax(a, b); });
}

template <class T>
BEOSKIT_DEVICE double block_total(const T* values, Index count) {
  double sum = 0;
  for (Index e = thread(); e < count; e += kThreads) sum += values[e];
  return block_sum(sum);
}

template <class T>
BEOSKIT_DEVICE double block_largest(const T* values, Index count) {
  double largest = 0;
  for (Index e = thread(); e < count; e += kThreads) largest = fmax(largest, double{values[e]});
  return block_max(largest);
}

// Each run of `width` lanes may have its own vectors.
template <class T>
BEOSKIT_DEVICE double warp_dot(const T* a, const T* b, Index size, int width = kWarpSize) {
  double sum = 0;
  BEOSKIT_UNROLL_BY_FOUR
  for (Index j = lane() % width; j < size; j += width) sum += double{a[j]} * double{b[j]};
  return warp_sum(sum, width);
}

template <class T>
BEOSKIT_DEVICE double warp_norm(const T* a, Index size, int width = kWarpSize) {
  return norm_from_squares(warp_dot(a, a, size, width), a, size);
}

}  // namespace beoskit::cuda
