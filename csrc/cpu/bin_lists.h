// Sorts a slab of points into the bins of one direction, nearly all by one look in a table.
#pragma once

#include <cstdint>

#include "common/ladder.h"
#include "cpu/buffer.h"
#include "cpu/simd.h"
#include "cpu/tuning.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Cuts a direction's axis into equal cells, and knows how many rungs lie below each.
template <class T>
class CellTable {
 public:
  // Stands for a point that the table's band does not cover.
  static constexpr int kUnknownCell = kCellsForLevel * kMostLevels + 1;

  CellTable(const T* rungs, Index levels, T band)
      : last_cell_(static_cast<T>(kCellsForLevel * levels)) {
    // The margin keeps the end cells, which take all the points beyond, clear of the rungs.
    const T span = rungs[levels - 1] - rungs[0];
    const T margin = 3 * band + span / 32;
    lowest_ = rungs[0] - margin;
    cells_in_unit_ = last_cell_ / (span + 2 * margin);

    int filled = 0;
    for (int j = 0; j < levels; ++j) {
      const int first = cell_of(rungs[j] - 2 * band);
      const int end = cell_of(rungs[j] + 2 * band) + 1;
      fill_cells(filled, first, j);
      fill_cells(first, end, levels + 1);
      filled = end;
    }
    fill_cells(filled, kCellsForLevel * levels + 1, levels);
    fill_cells(kUnknownCell, kUnknownCell + 1, levels + 1);
  }

  // Never decreases with z, and is 0 for NaN.
  BEOSKIT_INLINE int cell_of(T z) const {
    const T position = (z - lowest_) * cells_in_unit_;
    const T clamped = position > 0 ? position : 0;
    return static_cast<int>(clamped < last_cell_ ? clamped : last_cell_);
  }

  // One more than there are rungs if the cell is near one.
  BEOSKIT_INLINE Index rungs_below(int cell) const { return rungs_below_[cell]; }

 private:
  static_assert(kMostLevels < UINT8_MAX);

  void fill_cells(Index first, Index end, Index value) {
    for (Index c = first; c < end; ++c) rungs_below_[c] = static_cast<std::uint8_t>(value);
  }

  T last_cell_;
  T lowest_;
  T cells_in_unit_;
  std::uint8_t rungs_below_[kUnknownCell + 1];
};

// The points of each bin, by their places in the slab.
class BinLists {
 public:
  using Place = std::uint16_t;

  explicit BinLists(Index most_bins) : places_((most_bins + 2) * kStride) {}

  Index size(Index bin) const { return sizes_[bin]; }
  const Place* places(Index bin) const { return &places_[bin * kStride]; }

  // Sorts the points whose bin the filter's values z decide, and leaves the others open.
  template <class T>
  void sort(const Ladder<T>& ladder, const Filter<T>& bands, const double* thresholds, Index levels,
            const T* z, const T* radii, T bulk_radius, Index count) {
    T rungs[kMostLevels] = {};
    for (Index j = 0; j < levels; ++j) rungs[j] = ladder.rung(thresholds[j]);
    const CellTable<T> table(rungs, levels, bands.band(bulk_radius));

    // Points near a rung wait in a list past the last bin, so that this pass has no branch.
    open_ = 2 * (levels + 1);
    for (Index bin = 0; bin <= open_; ++bin) sizes_[bin] = 0;
    int cells[kSlabSize];
    for (Index i = 0; i < count; ++i) {
      const int cell = table.cell_of(z[i]);
      cells[i] = radii[i] > bulk_radius ? CellTable<T>::kUnknownCell : cell;
    }
    // With pointers to the lists' ends, each point takes one step less that waits for the last.
    Place* ends[kMostLevels + 2];
    for (Index j = 0; j <= levels + 1; ++j) ends[j] = &places_[2 * j * kStride];
    for (Index i = 0; i < count; ++i) *ends[table.rungs_below(cells[i])]++ = static_cast<Place>(i);
    for (Index j = 0; j <= levels + 1; ++j)
      sizes_[2 * j] = static_cast<int>(ends[j] - places(2 * j));

    const Index waiting = size(open_);
    sizes_[open_] = 0;
    for (Index m = 0; m < waiting; ++m) {
      const Index i = places(open_)[m];
      const Index bin = clear_bin(rungs, levels, z[i], bands.band(radii[i]));
      append(bin >= 0 ? bin : open_, i);
    }
  }

  Index open() const { return size(open_); }

  // Puts each open point i in bin_of(i).
  template <class BinOf>
  void close(const BinOf& bin_of) {
    for (Index m = 0; m < open(); ++m) append(bin_of(places(open_)[m]), places(open_)[m]);
  }

 private:
  // Not a power of two, or the lists' starts would compete for one set of the cache.
  static constexpr Index kStride = kSlabSize + kLineBytes / 4;

  BEOSKIT_INLINE void append(Index bin, Index i) {
    places_[bin * kStride + sizes_[bin]++] = static_cast<Place>(i);
  }

  Buffer<Place> places_;
  Index open_ = 0;  // the list of the points without a bin
  int sizes_[2 * kMostLevels + 3] = {};
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
