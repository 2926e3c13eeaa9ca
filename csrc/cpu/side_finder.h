// Finds the sides of a block of points, by filters that each pass on what they are unsure of.
//
// The coarse filter comes first, then the filter in the working precision, then the definition. The
// last two take a few pairs one by one, and many on vectors. The sides are the same by any route.
#pragma once

#include "cpu/coarse.h"
#include "cpu/exact.h"
#include "cpu/open_pairs.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// One thread's work space, for runs of up to `capacity` hyperplanes.
template <class T>
class SideFinder {
 public:
  SideFinder(const Packed<T>& points, Index capacity)
      : exact_(points),
        points_(points),
        pairs_(points, capacity),
        open_(capacity),
        crowded_(capacity),
        values_(capacity * kWordBits) {}

  // A filter that left most of the last block open is passed over for a while.
  BEOSKIT_NOINLINE void find(Index block, const Planes<T>& planes, const CoarsePlanes& coarse,
                             Sides sides) {
    if (blocks_++ % kRetryBlocks == 0) start_ = points_.pairs() > 0 ? kCoarse : kFilter;
    if (start_ == kCoarse) {
      project_coarse(points_.coarse(block), points_.pairs(), coarse, planes.count, sides);
      return settle(block, planes, sides);
    }
    const PlaneList all{open_.data(), planes.count};
    for (int k = 0; k < planes.count; ++k) open_[k] = k;
    if (start_ == kExact) return decide_all(block, planes, all, sides);
    filter(block, planes, all, sides);
    decide(block, planes, list_open(points_.present(block), planes.count, sides, open_.data()),
           sides);
  }

  // Completes sides that were found with a band for the bulk.
  BEOSKIT_NOINLINE void settle(Index block, const Planes<T>& planes, Sides sides) {
    const Word present = points_.present(block);
    keep_only(present & ~points_.far(block), planes.count, sides);
    const PlaneList open = list_open(present, planes.count, sides, open_.data());
    if (open.count == 0) return;
    const PlaneList crowded = pairs_.gather(present, open, sides, crowded_.data());
    decide(block, planes, pairs_.filter(block, planes, sides, open_.data()), sides);
    if (crowded.count == 0) return;
    if (2 * crowded.count > planes.count && start_ == kCoarse) start_ = kFilter;
    filter(block, planes, crowded, sides);
    decide(block, planes, crowded, sides);
  }

 private:
  enum Start : std::uint8_t { kCoarse, kFilter, kExact };

  static BEOSKIT_NOINLINE void keep_only(Word kept, Index count, Sides sides) {
    for (Index k = 0; kept != ~Word{0} && k < count; ++k) {
      sides.above[k] &= kept;
      sides.below[k] &= kept;
    }
  }

  BEOSKIT_NOINLINE void filter(Index block, const Planes<T>& planes, PlaneList list,
                               Sides sides) const {
    project<Bands::kByPoint>(points_, block, planes, list, sides, [](Index, Index, Vector<T>) {});
  }

  // Applies the definition to whatever is still open. The list may be `open_` itself.
  BEOSKIT_NOINLINE void decide(Index block, const Planes<T>& planes, PlaneList list, Sides sides) {
    const Word present = points_.present(block);
    PlaneList left{open_.data(), 0};
    Index pairs = 0;
    for (Index m = 0; m < list.count; ++m) {
      const Word open = sides.open(list[m], present);
      if (open != 0) open_[left.count++] = list.places[m];
      pairs += count_bits(open);
    }
    if (pairs >= kFewExactPairs + left.count) {
      if (2 * left.count > planes.count) start_ = kExact;
      return decide_all(block, planes, left, sides);
    }
    for (Index m = 0; m < left.count; ++m) {
      const Index k = left[m];
      for (Word open = sides.open(k, present); open != 0; open &= open - 1) {
        const Index i = lowest_bit(open);
        const double value =
            side_value(planes.directions + k * points_.d, points_.row(block * kWordBits + i),
                       points_.d, planes.thresholds[k]);
        sides.above[k] |= Word{value > 0} << i;
        sides.below[k] |= Word{value < 0} << i;
      }
    }
  }

  BEOSKIT_NOINLINE void decide_all(Index block, const Planes<T>& planes, PlaneList list,
                                   Sides sides) {
    exact_.project(block, planes.directions, list, values_.data(), kWordBits);
    for (Index m = 0; m < list.count; ++m) {
      const Index k = list[m];
      const Vector<double> t = splat(planes.thresholds[k]);
      Word above = 0;
      Word below = 0;
      for (Index i = 0; i < kWordBits; i += kLanes<double>) {
        const Vector<double> values = load(&values_[k * kWordBits + i]);
        above |= greater_bits<double>(values, t) << i;
        below |= greater_bits<double>(t, values) << i;
      }
      sides.above[k] = above & points_.present(block);
      sides.below[k] = below & points_.present(block);
    }
  }

  ExactBlock<T> exact_;
  Packed<T> points_;
  OpenPairs<T> pairs_;
  Buffer<int> open_;
  Buffer<int> crowded_;
  Buffer<double> values_;  // of u . x
  Index blocks_ = 0;       // that `find` has had
  Start start_ = kCoarse;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
