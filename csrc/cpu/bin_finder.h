// Finds the bins of points along one direction, nearly always by one look in a table.
#pragma once

#include <cmath>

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
      const int last = cell_of(rungs_[j] + 2 * band_);
      for (int c = first; c < filled && c <= last; ++c) cells_[c].rung = NAN;
      for (; filled <= last; ++filled) cells_[filled] = {rungs_[j], 2 * j};
    }
    for (; filled <= kCellsForLevel * levels; ++filled)
      cells_[filled] = {INFINITY, static_cast<int>(2 * levels)};
  }

  // Calls exact(i) for the points whose bin the filter's values z do not settle.
  template <class Exact>
  void find(const T* z, Index count, int* bins, const Exact& exact) const {
    const T band = band_;
    for (Index i = 0; i < count; ++i) bins[i] = cell_of(z[i]);
    for (Index i = 0; i < count; ++i) {
      const Cell cell = cells_[bins[i]];
      const T excess = z[i] - cell.rung;
      bins[i] = cell.bin + 2 * static_cast<int>(excess > 0);
      if (__builtin_fabs(excess) > band) [[likely]]
        continue;
      const Index bin = clear_bin(rungs_, levels_, z[i], band);
      bins[i] = static_cast<int>(bin >= 0 ? bin : exact(i));
    }
  }

 private:
  // The only rung that a point in the cell can be near, or NaN if there are several, and the bin
  // just below it.
  struct Cell {
    T rung;
    int bin;
  };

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
  Cell cells_[kCellsForLevel * kMostLevels + 1];
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
