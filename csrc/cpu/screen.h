// The screen: a byte of the coarse filter's product for each pair, kept from step to step.
//
// A neuron turns slowly, even where its bias leaps to and fro. Products with its old direction then
// still decide nearly all its sides, in a band that widens as it turns. They are made again once
// the neuron's rechecks have cost about as much as that does. The sides are exact either way, so no
// result depends on what the screen holds.
#pragma once

#include "cpu/coarse.h"
#include "cpu/screen_memory.h"

namespace beoskit::cpu::BEOSKIT_ISA {

inline void fill_windows(const std::int32_t* panel, Index pairs, CoarsePlanes coarse,
                         PlaneList list, const Window* windows, std::int8_t* bytes) {
  const auto take = [=](Index k, Index lane, const auto& strip) BEOSKIT_INLINE_LAMBDA {
    const Products shift = splat(windows[k].shift);
    const Products centre = splat(windows[k].centre);
    BEOSKIT_UNROLL
    for (const PairSums z : strip) {
      store_bytes(bytes + k * kWordBits + lane, (Products(z) >> shift) - centre);
      lane += kLanes<std::int32_t>;
    }
  };
  multiply_integers(panel, pairs, coarse, list, take);
}

// A step is `follow` for every neuron, then `renew` and `find` for every block and neuron.
template <class T>
class Screen {
 public:
  Screen(const Packed<T>& points, const ScreenMemory& memory)
      : points_(points),
        width_(memory.width),
        bytes_(memory.bytes()),
        windows_(memory.windows()),
        rechecks_(memory.rechecks()),
        is_whole_(memory.is_whole()),
        is_new_(width_) {
    for (Index k = 0; !is_whole_ && k < width_; ++k) windows_[k] = {};
    is_whole_ = false;
  }

  // To be called after a whole step, if no other is to follow.
  void keep() const { is_whole_ = true; }

  // The rechecks that kNeuronRun neurons had in the last step. Past the last neuron they are junk.
  BEOSKIT_INLINE void count_rechecks(Index first, int (&rechecks)[kNeuronRun]) const {
    static_assert(kNeuronRun <= kLineBytes, "the screen's memory ends a line after its rechecks");
    int sums[kNeuronRun] = {};
    for (Index block = 0, blocks = points_.blocks(); block < blocks; ++block) {
      const std::uint8_t* of_block = rechecks_ + block * width_ + first;
      _Pragma("GCC unroll 1") for (Index k = 0; k < kNeuronRun; ++k) sums[k] += of_block[k];
    }
    std::memcpy(rechecks, sums, sizeof sums);
  }

  // Readies neuron k for a step, and returns its band in bytes. `direction` is its row of
  // ScreenMemory::directions.
  BEOSKIT_INLINE CoarseBand follow(Index k, const CoarsePlane<T>& plane, Index rechecks,
                                   std::int16_t* direction) const {
    Window& window = windows_[k];
    CoarseBand band{};
    bool is_new = window.shift == 0;
    if (!is_new) {
      band = plane.band_for(direction);
      const Index centre = Index{window.centre} * (Index{1} << window.shift);
      window.swing = greater(window.swing, greater(band.high - centre, centre - band.low));
      is_new = !still_pays(window, rechecks) || window.swing >> window.shift >= INT8_MAX;
    }
    if (is_new) {
      band = plane.round_to(direction);
      window = open_window(band, window.swing > 0 ? window.swing : first_swing());
    }
    is_new_[k] = is_new;
    return {in_bytes(window, band.low), in_bytes(window, band.high)};
  }

  // Makes the bytes of the new windows, for a run of neurons and blocks [start, end).
  void renew(Index start, Index end, Index first, Index count, CoarsePlanes coarse) const {
    int places[kNeuronGroup];
    PlaneList list{places, 0};
    for (int k = 0; k < count; ++k) {
      places[list.count] = k;
      list.count += is_new_[first + k] ? 1 : 0;
    }
    for (Index block = start; block < end; ++block) {
      fill_windows(points_.coarse(block), points_.pairs(), coarse, list, windows_ + first,
                   bytes_ + (block * width_ + first) * kWordBits);
    }
  }

  // Writes the sides that the screen is sure of, were all the points in the bulk.
  BEOSKIT_NOINLINE void find(Index block, Index first, Index count, CoarsePlanes coarse,
                             Sides sides) const {
    using Byte = std::int8_t;
    const Byte* bytes = bytes_ + (block * width_ + first) * kWordBits;
    std::uint8_t* rechecks = rechecks_ + block * width_ + first;
    const Word counted = points_.present(block) & ~points_.far(block);
    for (Index k = 0; k < count; ++k, bytes += kWordBits) {
      const auto low = Vector<Byte>(splat(coarse.bands[k].low));
      const auto high = Vector<Byte>(splat(coarse.bands[k].high));
      Word above = 0;
      Word below = 0;
      BEOSKIT_UNROLL
      for (Index i = 0; i < kWordBits; i += kLanes<Byte>) {
        above |= greater_bits<Byte>(load(bytes + i), high) << i;
        below |= greater_bits<Byte>(low, load(bytes + i)) << i;
      }
      sides.above[k] = above;
      sides.below[k] = below;
      rechecks[k] = static_cast<std::uint8_t>(count_bits(counted & ~(above | below)));
    }
  }

 private:
  // Counts a step's rechecks. The bytes have had their best once a step costs more than the mean of
  // the steps so far, with the making of the bytes. Steps are judged in twos, since descent
  // oscillates. A window made too coarse has a steady cost, and so there is a limit besides.
  bool still_pays(Window& window, Index rechecks) const {
    const Index recent = rechecks + window.last_rechecks;
    window.last_rechecks = rechecks;
    window.rechecks += rechecks;
    const Index making = points_.n / (has_vnni() ? 2 * kPairsForRecheck : kPairsForRecheck);
    return recent * ++window.steps <= 2 * (making + window.rechecks) &&
           window.rechecks <= kMostRenewalsSpent * making;
  }

  // A byte never decreases with its product, so one beyond that of the band's edge has its product
  // beyond the edge. There are four copies, since x86 spreads no less over a vector for free.
  static std::int32_t in_bytes(const Window& window, std::int32_t product) {
    const Index byte = Index{product >> window.shift} - window.centre;
    const auto bits = static_cast<std::uint8_t>(lesser(greater(byte, INT8_MIN), INT8_MAX));
    return static_cast<std::int32_t>(bits * 0x01010101U);
  }

  // Half the spread of the products, were the data isotropic.
  Index first_swing() const {
    const double spread = kCoarsePointNorm / sqrt(static_cast<double>(points_.d));
    return static_cast<Index>(spread * kCoarsePlaneNorm / 2);
  }

  // The finest window with room for the band to swing somewhat further than it did. A shift of at
  // least one keeps a product less the centre within 32 bits.
  static Window open_window(CoarseBand band, Index swing) {
    const Index reach = greater(swing + swing / 4, Index{band.high} - band.low);
    std::int32_t shift = 1;
    while (reach >> shift >= INT8_MAX) ++shift;
    const Index middle = (Index{band.low} + band.high) / 2;
    return {static_cast<std::int32_t>(middle >> shift), shift, 0, 0, 0, 0};
  }

  Packed<T> points_;
  Index width_;
  std::int8_t* bytes_;
  Window* windows_;
  std::uint8_t* rechecks_;
  bool& is_whole_;
  Buffer<bool> is_new_;  // whether a neuron's bytes are made again in this step
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
