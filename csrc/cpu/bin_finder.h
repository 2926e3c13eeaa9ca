// Finds the bins of points along one direction, nearly always by one look in a table.
#pragma once

#include <cstdint>

#include "common/ladder.h"
#include "cpu/simd.h"
#include "cpu/tuning.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class BinFinder {
 public:
  BinFinder(const Ladder<T>& ladder, const double* thresholds, Index levels)
      : band_(ladder.band), levels_(levels), last_cell_(static_cast<T>(kCellsForLevel * levels)) {
    for (Index j = 0; j < levels; ++j) rungs_[j] = ladder.rung(thresholds[j]);
    lowest_ = ladder.rung(thresholds[0]);
    cells_in_unit_ = last_cell_ / (ladder.rung(thresholds[levels - 1]) - lowest_);

    int filled = 0;
    for (int j = 0; j < levels; ++j) {
      const int first = cell_of(rungs_[j] - 2 * band_);
      const int end = cell_of(rungs_[j] + 2 * band_) + 1;
      fill_cells(filled, first, j);
      fill_cells(first, end, kNearRung);
      filled = end;
    }
    fill_cells(filled, kCellsForLevel * levels + 1, levels);
  }

  // Calls take(i, bin) for a slab of points, and exact(i) where the filter's z leaves a bin open.
  template <class Exact, class Take>
  BEOSKIT_INLINE void find(const T* z, Index count, const Exact& exact, const Take& take) const {
    int cells[kSlabSize];
    for (Index i = 0; i < count; ++i) cells[i] = cell_of(z[i]);
    for (Index i = 0; i < count; ++i) {
      const Index below = rungs_below_[cells[i]];
      if (below != kNearRung) [[likely]] {
        take(i, 2 * below);
      } else {
        const Index bin = clear_bin(rungs_, levels_, z[i], band_);
        take(i, bin >= 0 ? bin : exact(i));
      }
    }
  }

 private:
  static constexpr int kNearRung = 255;
  static_assert(kMostLevels < kNearRung);

  void fill_cells(Index first, Index end, Index value) {
    for (Index c = first; c < end; ++c) rungs_below_[c] = static_cast<std::uint8_t>(value);
  }

  // Never decreases with z, and is 0 for NaN.
  BEOSKIT_INLINE int cell_of(T z) const {
    const T position = (z - lowest_) * cells_in_unit_;
    const T clamped = position > 0 ? position : 0;
    return static_cast<int>(clamped < last_cell_ ? clamped : last_cell_);
  }

  T band_;
  Index levels_;
  T last_cell_;
  T lowest_;
  T cells_in_unit_;
  T rungs_[kMostLevels];
  std::uint8_t rungs_below_[kCellsForLevel * kMostLevels + 1];  // of each cell, or kNearRung
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
