// The layout of DescendJob::screen. It is the same for every instruction set, and starts as zeros.
#pragma once

#include "cpu/packed.h"

namespace beoskit::cpu {

// Whether descent takes its outputs from the mask. That decides their last bits, so it goes by the
// sizes alone.
BEOSKIT_SHARED constexpr bool finds_mask_first(Index n, Index d, Index width) {
  return has_coarse_filter(d) && d <= kMostMaskFirstFeatures && n >= kLeastMaskFirstPoints &&
         width >= kLeastMaskFirstNeurons;
}

// How one neuron's products are kept. The byte for a product z is (z >> shift) - centre, or the
// nearest that a byte holds.
struct Window {
  std::int32_t centre;
  std::int32_t shift;  // zero until the first bytes are made
  Index swing;         // the furthest that the band has reached from the centre
  Index steps;         // since the bytes were made
  Index rechecks;      // in those steps
  Index last_rechecks;
};

struct ScreenMemory {
  std::byte* data;
  Index n;
  Index d;
  Index width;

  // Zero where descent has no use for a screen.
  BEOSKIT_SHARED Index size() const {
    return finds_mask_first(n, d, width) ? start_of(4) + kLineBytes : 0;
  }
  BEOSKIT_SHARED Index blocks() const { return ceil_div(n, kWordBits); }

  // (blocks, width, 64).
  BEOSKIT_SHARED std::int8_t* bytes() const { return array<std::int8_t>(0); }
  // The integer directions that the bytes were made with, (width, coarse_stride(d)).
  BEOSKIT_SHARED std::int16_t* directions() const { return array<std::int16_t>(1); }
  BEOSKIT_SHARED Window* windows() const { return array<Window>(2); }
  // Of each neuron in the last step, (blocks, width).
  BEOSKIT_SHARED std::uint8_t* rechecks() const { return array<std::uint8_t>(3); }
  // False at first, and after a call that was cancelled.
  BEOSKIT_SHARED bool& is_whole() const { return *array<bool>(4); }

 private:
  BEOSKIT_SHARED Index start_of(int index) const {
    const Index for_neuron[] = {blocks() * kWordBits, coarse_stride(d) * 2, sizeof(Window),
                                blocks()};
    Index start = 0;
    for (int before = 0; before < index; ++before) {
      start += round_up(width * for_neuron[before], kLineBytes);
    }
    return start;
  }

  template <class Entry>
  BEOSKIT_SHARED Entry* array(int index) const {
    return reinterpret_cast<Entry*>(data + start_of(index));
  }
};

}  // namespace beoskit::cpu
