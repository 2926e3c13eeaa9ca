// A run of columns of a dense row, as mask products hold it in registers.
#pragma once

#include <bit>

#include "cpu/slab.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// `Width` vectors of one dense row. Its size is a power of two, so that one shift finds it.
template <class T, int Width>
struct alignas(std::bit_ceil(unsigned{Width}) * kVectorBytes) Panel {
  Vector<T> vectors[Width];

  static BEOSKIT_INLINE Panel at(const T* from, T weight = 1) {
    Panel panel;
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) panel.vectors[w] = load(from + w * kLanes<T>) * weight;
    return panel;
  }

  static BEOSKIT_INLINE Panel read(const Dense<T>& dense, Index row, Index column, Index inner) {
    if (row >= inner) return {};
    return at(dense.rows + row * dense.stride + column, dense.weight(row));
  }

  static BEOSKIT_INLINE void prefetch(const Dense<T>& dense, Index row, Index column) {
    BEOSKIT_UNROLL
    for (Index j = 0; j < Width * kLanes<T>; j += padded<T>(1)) {
      __builtin_prefetch(dense.rows + row * dense.stride + column + j);
    }
  }

  BEOSKIT_INLINE void add(const Panel& other) {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) vectors[w] += other.vectors[w];
  }

  BEOSKIT_INLINE Panel operator+(const Panel& other) const {
    Panel sum;
    sum.set(*this);
    sum.add(other);
    return sum;
  }

  // Plain assignment would go through memory.
  BEOSKIT_INLINE void set(const Panel& other) {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) vectors[w] = other.vectors[w];
  }

  BEOSKIT_INLINE void hold() {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) hold_in_order(vectors[w]);
  }

  BEOSKIT_INLINE void store_at(T* to) const {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) store(to + w * kLanes<T>, vectors[w]);
  }
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
