// As much of CUDA as beoskit uses, on the executor.
#pragma once

#include <bit>
#include <cmath>
#include <tuple>

#include "executor.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

inline void __syncthreads() { emulator::block_barrier(); }
inline void __syncwarp() { emulator::warp_barrier(); }
inline double __shfl_xor_sync(unsigned /*lanes*/, double value, int step) {
  return emulator::shuffle_xor(value, step);
}
inline std::int64_t __shfl_sync(unsigned /*lanes*/, std::int64_t value, int source) {
  return static_cast<std::int64_t>(emulator::warp_or(emulator::lane() == source ? value : 0));
}
inline unsigned __ballot_sync(unsigned /*lanes*/, bool holds) {
  return static_cast<unsigned>(emulator::warp_or(std::uint64_t{holds} << emulator::lane()));
}
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __popcll(unsigned long long bits) { return std::popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline int __double2hiint(double value) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 32);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((std::uint64_t{high} << 32 | low) << shift % 32 >> 32);
}
// NOLINTEND(bugprone-reserved-identifier)

inline unsigned atomicOr(unsigned* target, unsigned bits) {
  return __atomic_fetch_or(target, bits, __ATOMIC_RELAXED);
}

inline unsigned long long atomicAdd(unsigned long long* target, unsigned long long value) {
  return __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}

// CUDA has these for float too.
using std::fabs;
using std::fmin;

using dim3 = emulator::Position;
using emulator::blockIdx;
using emulator::threadIdx;

using cudaError_t = const char*;
using cudaStream_t = void*;
constexpr cudaError_t cudaSuccess = nullptr;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  cudaStream_t stream;
};

inline const char* cudaGetErrorString(cudaError_t error) { return error; }
inline cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : "invalid device ordinal";
}

// The tests' current stream has this handle, so work that goes on any other is an error.
inline cudaError_t stream_error(cudaStream_t stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == 0x57EA0 ? cudaSuccess : "invalid stream";
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (emulator::card.is_capturing != 0) return "operation not permitted when stream is capturing";
  ++emulator::card.waits;
  return stream_error(stream);
}

using cudaStreamCaptureStatus = bool;
constexpr cudaStreamCaptureStatus cudaStreamCaptureStatusNone = false;

inline cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = emulator::card.is_capturing != 0;
  return stream_error(stream);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((std::is_trivially_copyable_v<Parameters> && ...));
  if (const cudaError_t error = stream_error(config->stream)) return error;
  const std::tuple<Parameters...> copies(arguments...);
  return emulator::launch(config->gridDim.x, config->blockDim.x,
                          [&] { std::apply(kernel, copies); });
}
