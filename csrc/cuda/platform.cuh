// What the kernels need that plain C++ cannot say. The emulator has its own copy of this header.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

// Declares `name` in the block's shared memory.
#define BEOSKIT_BLOCK_MEMORY(name, ...) __shared__ std::type_identity_t<__VA_ARGS__> name
#define BEOSKIT_UNROLL _Pragma("unroll")
#define BEOSKIT_DO_NOT_UNROLL _Pragma("unroll 1")
#define BEOSKIT_UNROLL_BY_FOUR _Pragma("unroll 4")

namespace beoskit::cuda {

// For these cards ptxas needs a few more registers.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
constexpr bool kIsBlackwell = true;
#else
constexpr bool kIsBlackwell = false;
#endif

// c += a b on a tensor core, for a of shape (16, 16) and b of shape (16, 8) in pairs of bfloat16.
// With g = lane / 4 and t = lane % 4, a lane holds
//   a[0], a[1]   rows g and g + 8, at columns 2t and 2t + 1
//   a[2], a[3]   the same rows, at columns 2t + 8 and 2t + 9
//   b[0], b[1]   column g, at rows 2t and 2t + 1, and at rows 2t + 8 and 2t + 9
//   c[0..3]      row g at columns 2t and 2t + 1, then the same of row g + 8
__device__ inline void mma(float (&c)[4], const std::uint32_t (&a)[4],
                           const std::uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// The same in integers, and so exactly: a is (16, 32) in unsigned bytes, and b (32, 8) in signed.
// A register holds four neighbours along the sum: from 4t, or in a[2], a[3] and b[1] from 4t + 16.
__device__ inline void mma(int (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Stops nvcc from working a value out again at each of its uses.
__device__ inline void keep_in_register(std::uint32_t& value) { asm volatile("" : "+r"(value)); }

}  // namespace beoskit::cuda
