// The few pairs of a block that a filter left open, taken one by one.
#pragma once

#include "cpu/project.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Lists the hyperplanes that have an open pair, in `places`.
inline BEOSKIT_NOINLINE PlaneList list_open(Word present, Index count, Sides sides, int* places) {
  Index size = 0;
  for (Index first = 0; first < count; first += kWordBits) {
    const Index run = lesser(kWordBits, count - first);
    Word finished = 0;
    Index k = 0;
    for (; k + kLanes<Word> <= run; k += kLanes<Word>) {
      const Vector<Word> known = load(sides.above + first + k) | load(sides.below + first + k);
      finished |= zero_bits<Word>(known ^ present) << k;
    }
    for (; k < run; ++k) finished |= Word{sides.open(first + k, present) == 0} << k;
    for (Word open = finished ^ low_bits(run); open != 0; open &= open - 1) {
      places[size++] = static_cast<int>(first + lowest_bit(open));
    }
  }
  return {places, size};
}

template <class T>
class OpenPairs {
 public:
  OpenPairs(const Packed<T>& points, Index capacity)
      : points_(points),
        pairs_(capacity * kCrowdedPairs + kAtOnce),
        values_(capacity * kCrowdedPairs + kAtOnce) {}

  // Takes the open pairs of these hyperplanes. Those with too many are listed in `places` instead.
  BEOSKIT_NOINLINE PlaneList gather(Word present, PlaneList list, Sides sides, int* places) {
    unsigned* pairs = pairs_.data();
    Index size = 0;
    Index crowded = 0;
    for (Index m = 0; m < list.count; ++m) {
      const Index k = list[m];
      Word open = sides.open(k, present);
      const Index count = count_bits(open);
      if (count > kCrowdedPairs) {
        places[crowded++] = static_cast<int>(k);
        continue;
      }
      // Writing a few too many costs less than a branch that cannot be predicted.
      for (unsigned* next = pairs + size; open != 0;) {
        BEOSKIT_UNROLL
        for (int e = 0; e < kAtOnce; ++e, open &= open - 1) {
          *next++ = static_cast<unsigned>(k * kWordBits + lowest_bit(open | Word{1} << 63));
        }
      }
      size += count;
    }
    for (int e = 0; e < kAtOnce; ++e) pairs[size + e] = 0;
    size_ = size;
    return {places, crowded};
  }

  // Decides what the filter in the working precision can, and lists the hyperplanes of the rest.
  BEOSKIT_NOINLINE PlaneList filter(Index block, Planes<T> planes, Sides sides, int* places) const {
    find_values(block, planes.rows);
    const unsigned* pairs = pairs_.data();
    const T* values = values_.data();
    const T* radii = points_.radii() + block * kWordBits;
    Word* const of_side[] = {sides.above, sides.below};
    Index left = 0;
    for (Index m = 0, size = size_; m < size; ++m) {
      const Index k = pairs[m] / kWordBits;
      const Index i = pairs[m] % kWordBits;
      if (std::fabs(values[m]) > planes.filters[k].band(radii[i])) [[likely]] {
        of_side[std::signbit(values[m]) ? 1 : 0][k] |= Word{1} << i;
      } else if (left == 0 || places[left - 1] != k) {
        places[left++] = static_cast<int>(k);
      }
    }
    return {places, left};
  }

 private:
  static constexpr int kAtOnce = 4;
  static constexpr int kTogether = 16 / sizeof(T);

  // A term is rounded no more often than `filter_error` allows, since adding a zero is exact.
  BEOSKIT_INLINE void find_values(Index block, const T* rows) const {
    constexpr Index kChunk = kFeatureChunk / 2 * kLanes<T>;
    const Index stride = points_.stride();
    const Index columns = points_.d + 1;
    const T* centred = points_.centred(block * kWordBits);
    const unsigned* pairs = pairs_.data();
    T* values = values_.data();
    for (Index m = 0, size = size_; m < size; m += kTogether) {
      Vector<T, kTogether> total{};
      for (Index first = 0; first < columns; first += kChunk) {
        Vector<T> sums[kTogether] = {};
        for (Index j = first; j < lesser(first + kChunk, columns); j += kLanes<T>) {
          BEOSKIT_UNROLL
          for (int e = 0; e < kTogether; ++e) {
            const Index pair = pairs[m + e];
            sums[e] += load(rows + pair / kWordBits * stride + j) *
                       load(centred + pair % kWordBits * stride + j);
          }
        }
        total += sum_lanes_of_each<T>(sums);
      }
      std::memcpy(values + m, &total, sizeof total);
    }
  }

  Packed<T> points_;
  Buffer<unsigned> pairs_;  // 64 times the hyperplane's place, plus the point's; then a few zeros
  Buffer<T> values_;        // of the filter
  Index size_ = 0;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
