// Stands in for csrc/cuda/platform.cuh.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

// Each lambda has its own type, which tells one declaration from another.
#define BEOSKIT_BLOCK_MEMORY(name, ...) auto& name = emulator::block_memory<__VA_ARGS__>([] {})
#define BEOSKIT_UNROLL
#define BEOSKIT_DO_NOT_UNROLL
#define BEOSKIT_UNROLL_BY_FOUR

namespace beoskit::cuda {

constexpr bool kIsBlackwell = false;

using emulator::mma;

inline void keep_in_register(std::uint32_t& /*value*/) {}

}  // namespace beoskit::cuda
