// Vectors of the instruction set being compiled, and every intrinsic that the kernels use.
//
// Headers that include this one are compiled once for each instruction set. Keep their code inside
// the BEOSKIT_ISA namespace, and keep library containers out of it: the linker merges inline
// functions that share a name, and could hand an AVX-512 copy to the portable build.
#pragma once

#include <cstring>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/views.h"

#define BEOSKIT_INLINE inline __attribute__((always_inline))
#define BEOSKIT_NOINLINE __attribute__((noinline))
#define BEOSKIT_UNROLL _Pragma("GCC unroll 16")

namespace beoskit::cpu::BEOSKIT_ISA {

#ifdef __AVX512F__
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <class T>
constexpr Index kLanes = kVectorBytes / sizeof(T);

template <class T, Index Lanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC ignores the attribute on a dependent alias.
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, Index Lanes = kLanes<T>>
using Vector = typename VectorOf<T, Lanes>::Type;

template <class T, Index Lanes = kLanes<T>>
BEOSKIT_INLINE Vector<T, Lanes> load(const T* from) {
  Vector<T, Lanes> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
BEOSKIT_INLINE void store(T* to, Vector<T> value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
BEOSKIT_INLINE Vector<T> splat(T value) {
  return value - Vector<T>{};
}

// One vector of doubles from as many numbers of either precision.
template <class T>
BEOSKIT_INLINE Vector<double> load_wide(const T* from) {
  // GCC splits __builtin_convertvector into halves on x86.
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_cvtps_pd(_mm_loadu_ps(from));
#endif
  return __builtin_convertvector(load<T, kLanes<double>>(from), Vector<double>);
}

// The same from fewer numbers than a vector holds, with zeros after them.
template <class T>
BEOSKIT_INLINE Vector<double> load_wide_part(const T* from, Index count) {
#ifdef __AVX512F__
  const auto present = static_cast<__mmask8>((1U << count) - 1);
  if constexpr (sizeof(T) == 4) {
    return _mm512_maskz_cvtps_pd(0xFF, _mm256_maskz_loadu_ps(present, from));
  } else {
    return _mm512_maskz_loadu_pd(present, from);
  }
#else
  Vector<double> value{};
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<double> - 1; ++l) value[l] = l < count ? from[l] : 0;
  return value;
#endif
}

// Hides where a pointer came from. The compiler then addresses from it with constant offsets,
// which x86 decodes faster than base plus index.
template <class T>
BEOSKIT_INLINE T* in_register(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// Bit l is set where a[l] > b[l], so never for a NaN.
template <class T>
BEOSKIT_INLINE Word greater_bits(Vector<T> a, Vector<T> b) {
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    return static_cast<unsigned>(_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GT_OQ)));
  } else {
    return static_cast<unsigned>(_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_GT_OQ)));
  }
#else
  const auto is_greater = a > b;
  Word bits = 0;
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<T>; ++l) bits |= static_cast<Word>(is_greater[l] & (1 << l));
  return bits;
#endif
}

// Sets a vector's share of a word that began as zero. Whole bytes go straight to memory, which
// spares the ports that the arithmetic needs.
template <class T>
BEOSKIT_INLINE void put_bits(Word& word, Index lane, Word bits) {
  if constexpr (kLanes<T> >= 8) {
    std::memcpy(in_register(reinterpret_cast<char*>(&word)) + lane / 8, &bits, kLanes<T> / 8);
  } else {
    word |= bits << lane;
  }
}

// It keeps a NaN.
template <class T>
BEOSKIT_INLINE Vector<T> relu(Vector<T> z) {
  Vector<T> zero{};
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) return _mm512_maskz_max_ps(0xFFFF, zero, z);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_max_ps(zero, z);
#endif
  return z < 0 ? zero : z;
}

// The sum of the lanes, pairwise.
template <class T, Index Lanes = kLanes<T>>
BEOSKIT_INLINE T sum_lanes(Vector<T, Lanes> value) {
  if constexpr (Lanes == 2) {
    return value[0] + value[1];
  } else {
    Vector<T, Lanes / 2> halves[2];
    std::memcpy(halves, &value, sizeof value);
    return sum_lanes<T, Lanes / 2>(halves[0] + halves[1]);
  }
}

#ifdef __AVX512F__

// An unsigned number as wide as T.
template <class T>
using LaneField = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

// Lane l gets the entry of [low, high] that the lowest bits of bits[l] number.
template <class T>
BEOSKIT_INLINE Vector<T> look_up(Vector<T> low, Vector<T> high, Vector<LaneField<T>> bits) {
  if constexpr (sizeof(T) == 4) {
    return _mm512_permutex2var_ps(low, __m512i(bits), high);
  } else {
    return _mm512_permutex2var_pd(low, __m512i(bits), high);
  }
}

// Each round interleaves the first half of the vectors with the second.
template <class T>
BEOSKIT_INLINE void transpose_lanes(Vector<T> (&square)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  Vector<LaneField<T>> order{};
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<T>; ++l) order[l] = l / 2 + l % 2 * kLanes<T>;
  BEOSKIT_UNROLL
  for (int round = 1; round < kLanes<T>; round *= 2) {
    Vector<T> next[kLanes<T>];
    BEOSKIT_UNROLL
    for (int v = 0; v < kLanes<T>; ++v) {
      next[v] = look_up<T>(square[v / 2], square[v / 2 + kHalf], v % 2 ? order + kHalf : order);
    }
    BEOSKIT_UNROLL
    for (int v = 0; v < kLanes<T>; ++v) square[v] = next[v];
  }
}

// One in the lanes whose number has this bit, and zero in the rest.
template <class T>
BEOSKIT_INLINE Vector<T> lanes_with_bit(int bit) {
  Vector<T> ones{};
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<T>; ++l) ones[l] = static_cast<T>(l >> bit & 1);
  return ones;
}

#endif

BEOSKIT_INLINE Index count_bits(Word word) { return __builtin_popcountll(word); }
BEOSKIT_INLINE Index lowest_bit(Word word) { return __builtin_ctzll(word); }

}  // namespace beoskit::cpu::BEOSKIT_ISA
