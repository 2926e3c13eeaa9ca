// Non-owning views of the arrays that every backend works on.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define BEOSKIT_SHARED __host__ __device__ inline
#else
#define BEOSKIT_SHARED inline __attribute__((always_inline))
#endif

namespace beoskit {

using Index = std::int64_t;
using Word = std::uint64_t;

constexpr Index kWordBits = 64;

BEOSKIT_SHARED constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
BEOSKIT_SHARED constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
BEOSKIT_SHARED constexpr Index lesser(Index a, Index b) { return a < b ? a : b; }
BEOSKIT_SHARED constexpr Index greater(Index a, Index b) { return a < b ? b : a; }

// A word whose lowest `count` bits are set, for count >= 0.
BEOSKIT_SHARED constexpr Word low_bits(Index count) {
  return count >= kWordBits ? ~Word{0} : (Word{1} << count) - 1;
}

// The data, as the user gave it and in the backend's own centred layout.
template <class T>
struct Points {
  const T* raw;  // (n, d)
  std::byte* packed;
  Index n;
  Index d;

  BEOSKIT_SHARED const T* row(Index i) const { return raw + i * d; }
};

// A 0/1 matrix of shape (rows, inner). Entry (r, i) is bit i % 64 of word (i / 64, r), and the
// bits past `inner` are zero.
struct Mask {
  Word* words;
  Index rows;
  Index inner;

  BEOSKIT_SHARED Index blocks() const { return ceil_div(inner, kWordBits); }
  BEOSKIT_SHARED Word* block(Index index) const { return words + index * rows; }
};

// A vector in parameter space: w (width, d), b (width), v (width) and beta, end to end.
template <class T>
struct Parameters {
  T* data;
  Index width;
  Index d;

  BEOSKIT_SHARED Index size() const { return width * (d + 2) + 1; }
  BEOSKIT_SHARED T* w(Index k) const { return data + k * d; }
  BEOSKIT_SHARED T& b(Index k) const { return data[width * d + k]; }
  BEOSKIT_SHARED T& v(Index k) const { return data[width * (d + 1) + k]; }
  BEOSKIT_SHARED T& beta() const { return data[width * (d + 2)]; }

  // The same view of other memory.
  template <class U>
  BEOSKIT_SHARED Parameters<U> at(U* other) const {
    return {other, width, d};
  }
};

}  // namespace beoskit
