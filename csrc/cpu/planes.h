// Hyperplanes as the CPU's filters read them, and their sides of one block of points.
#pragma once

#include "cpu/buffer.h"
#include "cpu/packed.h"
#include "cpu/simd.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// A run of hyperplanes u . x = t.
template <class T>
struct Planes {
  const T* directions;       // (count, d), as given
  const double* thresholds;  // (count)
  const T* rows;             // (count, stride), [scale * u, offset, 0, ...]
  const Filter<T>* filters;  // (count)
  Index count;

  Planes part(const Packed<T>& points, Index first, Index last) const {
    return {directions + first * points.d, thresholds + first, rows + first * points.stride(),
            filters + first, last - first};
  }
};

// Writes scale * u and zeros after it, and leaves the offset to the caller.
template <class T>
BEOSKIT_INLINE void fill_plane_row(const Packed<T>& points, const T* u, double scale, T* row) {
  std::memset(row + points.stride() - padded<T>(1), 0, kLineBytes);
  if (scale == 1) {
    std::memcpy(row, u, static_cast<std::size_t>(points.d) * sizeof(T));
  } else {
    for (Index j = 0; j < points.d; ++j) row[j] = static_cast<T>(u[j] * scale);
  }
}

// A word for each hyperplane. A point in neither is still open or, at the end, a tie.
struct Sides {
  Word* above;
  Word* below;

  Word open(Index k, Word present) const { return present & ~(above[k] | below[k]); }
};

// Some of the hyperplanes of a run, by their places in it.
struct PlaneList {
  const int* places;
  Index count;

  Index operator[](Index index) const { return places[index]; }
};

struct FirstPlanes {
  Index count;

  Index operator[](Index index) const { return index; }
};

// Vectors of points held against each of the hyperplanes in registers.
constexpr int kStrip = kRegisters / 8;

template <int Count, class Body>
BEOSKIT_INLINE void for_each_sum(const Body& body) {
  BEOSKIT_UNROLL
  for (int p = 0; p < Count; ++p) {
    BEOSKIT_UNROLL
    for (int s = 0; s < kStrip; ++s) body(p, s);
  }
}

// Calls body(places) with arrays of as many hyperplanes as the registers hold, then of one.
template <class List, class Body>
BEOSKIT_INLINE void for_each_group(const List& list, const Body& body) {
  Index done = 0;
  for (; done + kRegisterPlanes <= list.count; done += kRegisterPlanes) {
    Index group[kRegisterPlanes];
    BEOSKIT_UNROLL
    for (int p = 0; p < kRegisterPlanes; ++p) group[p] = list[done + p];
    body(group);
  }
  for (; done < list.count; ++done) {
    const Index group[] = {list[done]};
    body(group);
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
