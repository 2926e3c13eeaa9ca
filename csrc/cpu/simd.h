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
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "common/views.h"

#define BEOSKIT_INLINE inline __attribute__((always_inline))
#define BEOSKIT_INLINE_LAMBDA __attribute__((always_inline))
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

// Has the compiler finish this vector here, in a register, and after those that were held before.
template <class V>
BEOSKIT_INLINE void hold_in_order(V& value) {
  V held = value;
#ifdef __SSE2__
  asm volatile("" : "+v"(held));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(held));
#endif
  value = held;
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

template <>
BEOSKIT_INLINE Word greater_bits<std::int32_t>(Vector<std::int32_t> a, Vector<std::int32_t> b) {
#ifdef __AVX512F__
  return _mm512_cmpgt_epi32_mask(__m512i(a), __m512i(b));
#elif defined(__AVX2__)
  return static_cast<unsigned>(_mm256_movemask_ps(__m256(a > b)));
#elif defined(__SSE2__)
  return static_cast<unsigned>(_mm_movemask_ps(__m128(a > b)));
#else
  const auto bits = (a > b) & Vector<std::int32_t>{1, 2, 4, 8};
  return static_cast<Word>(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

template <>
BEOSKIT_INLINE Word greater_bits<std::int8_t>(Vector<std::int8_t> a, Vector<std::int8_t> b) {
#ifdef __AVX512F__
  return _mm512_cmpgt_epi8_mask(__m512i(a), __m512i(b));
#elif defined(__AVX2__)
  return static_cast<unsigned>(_mm256_movemask_epi8(__m256i(a > b)));
#elif defined(__SSE2__)
  return static_cast<unsigned>(_mm_movemask_epi8(__m128i(a > b)));
#else
  // The product adds up the eight bytes of a word in its highest.
  const auto bits = (Vector<Word>(a > b) & 0x8040201008040201) * 0x0101010101010101 >> 56;
  return bits[0] | bits[1] << 8;
#endif
}

// Bit l is set where lane l is negative. For a zero or a NaN it may be either.
template <class T>
BEOSKIT_INLINE Word sign_bits(Vector<T> value) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return static_cast<unsigned>(_mm256_movemask_ps(value));
#endif
  return greater_bits<T>(Vector<T>{}, value);
}

// The lesser of |value| and `size` in each lane. A NaN in `value` is passed over.
template <class T>
BEOSKIT_INLINE Vector<T> lesser_size(Vector<T> value, Vector<T> size) {
  using Bits = Vector<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>;
  const auto own = Vector<T>(Bits(value) & ~Bits(-Vector<T>{}));
  return own < size ? own : size;
}

// Bit l is set where lane l is zero.
template <class T>
BEOSKIT_INLINE Word zero_bits(Vector<T> value) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, Word>) {
    return _mm512_testn_epi64_mask(__m512i(value), __m512i(value));
  } else if constexpr (sizeof(T) == 4) {
    return _mm512_cmp_ps_mask(value, Vector<T>{}, _CMP_EQ_OQ);
  } else {
    return _mm512_cmp_pd_mask(value, Vector<T>{}, _CMP_EQ_OQ);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    return static_cast<unsigned>(_mm256_movemask_ps(__m256(value == 0)));
  } else {
    return static_cast<unsigned>(_mm256_movemask_pd(__m256d(value == 0)));
  }
#else
  Word bits = 0;
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<T>; ++l) bits |= Word{value[l] == 0} << l;
  return bits;
#endif
}

// Zero from lane `count` on.
template <class T>
BEOSKIT_INLINE Vector<T> first_lanes(Vector<T> value, Index count) {
  Vector<T> numbers{};
  BEOSKIT_UNROLL
  for (int l = 0; l < kLanes<T>; ++l) numbers[l] = static_cast<T>(l);
  return numbers < static_cast<T>(count) ? value : Vector<T>{};
}

// Sets a vector's share of a word, from lane 0 upwards. Whole bytes go straight to memory, which
// spares the ports that the arithmetic needs.
template <class T>
BEOSKIT_INLINE void put_bits(Word& word, Index lane, Word bits) {
  if constexpr (kLanes<T> >= 8) {
    std::memcpy(in_register(reinterpret_cast<char*>(&word)) + lane / 8, &bits, kLanes<T> / 8);
  } else {
    word = (lane == 0 ? 0 : word) | bits << lane;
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

// a * b + c with one rounding, whatever the compiler's settings.
BEOSKIT_INLINE Vector<double> fused_multiply_add(Vector<double> a, Vector<double> b,
                                                 Vector<double> c) {
#ifdef __AVX512F__
  return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(a, b, c);
#else
  return Vector<double>{__builtin_fma(a[0], b[0], c[0]), __builtin_fma(a[1], b[1], c[1])};
#endif
}

// Whether the processor has `add_pair_products` as one instruction, which some with AVX-512 lack.
inline bool has_vnni() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

// Winograd's inner product pays on Zen 1 and Zen 2, which multiply integers in only one vector
// unit. SSE2 takes it too, at a small loss, so that the tests reach it on any x86.
inline bool takes_winograd() {
#ifdef __AVX512F__
  return false;
#elif defined(__AVX2__)
  return __builtin_cpu_is("amdfam17h");
#elif defined(__SSE2__)
  return true;
#else
  return false;
#endif
}

// Each lane is two 16-bit integers.
using Pairs = Vector<std::int32_t>;
// Sums of their products, modulo 2^32.
using PairSums = Vector<std::uint32_t>;

BEOSKIT_INLINE Pairs splat_pair(const std::int16_t* from) {
  std::int32_t both = 0;
  std::memcpy(&both, from, sizeof both);
  return splat(both);
}

BEOSKIT_INLINE Pairs add_pairs(Pairs a, Pairs b) {
  return Pairs(Vector<std::int16_t>(a) + Vector<std::int16_t>(b));
}

// Adds both products of each lane to that lane of `sum`.
template <bool Vnni>
BEOSKIT_INLINE void add_pair_products(PairSums& sum, Pairs a, Pairs b) {
#ifdef __AVX512F__
  if constexpr (Vnni) {
    PairSums held = sum;
    asm("vpdpwssd %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
    sum = held;
  } else {
    sum += PairSums(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }
#elif defined(__AVX2__)
  PairSums held = sum + PairSums(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  asm("" : "+x"(held));  // or GCC makes all the products first, and runs out of registers
  sum = held;
#elif defined(__SSE2__)
  sum += PairSums(_mm_madd_epi16(__m128i(a), __m128i(b)));
#elif defined(__aarch64__)
  const Pairs low = vmlal_s16(Pairs(sum), vmovn_s32(a), vmovn_s32(b));
  sum = PairSums(vmlal_s16(low, vshrn_n_s32(a, 16), vshrn_n_s32(b, 16)));
#else
  sum += PairSums((a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16));
#endif
}

template <class T>
BEOSKIT_INLINE Vector<T> load_shorts(const std::int16_t* from) {
  using Integers = Vector<std::int32_t, kLanes<T>>;
  const auto shorts = load<std::int16_t, kLanes<T>>(from);
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4) {
    return __builtin_convertvector(Integers(_mm512_maskz_cvtepi16_epi32(0xFFFF, __m256i(shorts))),
                                   Vector<T>);
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(__m128i(shorts)));
#endif
  return __builtin_convertvector(__builtin_convertvector(shorts, Integers), Vector<T>);
}

// For whole numbers that fit.
template <class T>
BEOSKIT_INLINE void store_shorts(std::int16_t* to, Vector<T> value) {
  const auto integers = __builtin_convertvector(value, Vector<std::int32_t, kLanes<T>>);
  const auto shorts = __builtin_convertvector(integers, Vector<std::int16_t, kLanes<T>>);
  std::memcpy(to, &shorts, sizeof shorts);
}

// Stores each lane as the nearest number that a byte holds.
BEOSKIT_INLINE void store_bytes(std::int8_t* to, Vector<std::int32_t> value) {
#ifdef __AVX512F__
  const __m128i bytes = _mm512_maskz_cvtsepi32_epi8(0xFFFF, __m512i(value));
#elif defined(__SSE2__)
  __m128i halves[kVectorBytes / 16];
  std::memcpy(halves, &value, sizeof value);
  const __m128i shorts = _mm_packs_epi32(halves[0], halves[kVectorBytes / 16 - 1]);
  const __m128i bytes = _mm_packs_epi16(shorts, shorts);
#else
  value = value < INT8_MIN ? splat(INT8_MIN) : value;
  value = value > INT8_MAX ? splat(INT8_MAX) : value;
  const auto bytes = __builtin_convertvector(value, Vector<std::int8_t, kLanes<std::int32_t>>);
#endif
  std::memcpy(to, &bytes, kLanes<std::int32_t>);
}

// Adds the halves of a vector, and so on until `Left` lanes are left.
template <class T, Index Left, Index Lanes = kLanes<T>>
BEOSKIT_INLINE Vector<T, Left> fold_lanes(Vector<T, Lanes> value) {
  if constexpr (Lanes == Left) {
    return value;
  } else {
    Vector<T, Lanes / 2> halves[2];
    std::memcpy(halves, &value, sizeof value);
    return fold_lanes<T, Left, Lanes / 2>(halves[0] + halves[1]);
  }
}

template <class T>
BEOSKIT_INLINE Vector<T> sizes(Vector<T> value) {
  return value < 0 ? -value : value;
}

template <class T, Index Lanes = kLanes<T>>
BEOSKIT_INLINE T largest_lane(Vector<T, Lanes> value) {
  if constexpr (Lanes == 2) {
    return value[0] > value[1] ? value[0] : value[1];
  } else {
    Vector<T, Lanes / 2> halves[2];
    std::memcpy(halves, &value, sizeof value);
    return largest_lane<T, Lanes / 2>(halves[0] > halves[1] ? halves[0] : halves[1]);
  }
}

// The sum of the lanes, pairwise.
template <class T>
BEOSKIT_INLINE T sum_lanes(Vector<T> value) {
  const Vector<T, 2> halves = fold_lanes<T, 2>(value);
  return halves[0] + halves[1];
}

// Lane e is the sum of the lanes of values[e]. The result has 16 bytes.
template <class T, int Count>
BEOSKIT_INLINE Vector<T, Count> sum_lanes_of_each(const Vector<T> (&values)[Count]) {
#ifdef __AVX2__
  if constexpr (Count == 4) {
    // In each run of four lanes, a transposition that adds as it goes.
#ifdef __AVX512F__
    const auto add_neighbours = [](Vector<T> a, Vector<T> b) {
      return _mm512_maskz_shuffle_ps(0xFFFF, a, b, 0x88) +
             _mm512_maskz_shuffle_ps(0xFFFF, a, b, 0xDD);
    };
#else
    const auto add_neighbours = [](Vector<T> a, Vector<T> b) {
      return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xDD);
    };
#endif
    return fold_lanes<T, Count>(
        add_neighbours(add_neighbours(values[0], values[1]), add_neighbours(values[2], values[3])));
  }
#endif
  Vector<T, Count> sums{};
  BEOSKIT_UNROLL
  for (int e = 0; e < Count; ++e) sums[e] = sum_lanes<T>(values[e]);
  return sums;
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

// Shifts each 16 bits down. As a multiplication, it leaves the ports that shuffle to `look_up`.
template <class T>
BEOSKIT_INLINE Vector<LaneField<T>> shift_parts(Vector<LaneField<T>> bits, int count) {
  const __m512i factor = _mm512_set1_epi16(static_cast<short>(1 << (16 - count)));
  return Vector<LaneField<T>>(_mm512_mulhi_epu16(__m512i(bits), factor));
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
