// How a mask product is cut into tasks.
#pragma once

#include <numeric>

#include "cpu/slab.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// The rows in one task, such that every thread gets as many tasks.
inline Index tile_rows(Index rows, Index most, Index columns, Index threads) {
  most = greater(lesser(most, kMostTileNumbers / columns), kLeastTileRows);
  const Index tiles = round_up(ceil_div(greater(rows, 1), most), threads);
  return greater(ceil_div(rows, tiles), lesser(kLeastTileRows, greater(rows, 1)));
}

// A task is a tile of mask rows by a strip of dense columns. Every tile builds its own tables, so
// where there are several strips the threads share those out before they shorten the tiles.
template <class T>
class Tiling {
 public:
  // `copies` products of this shape are made in one section.
  Tiling(Index rows, Index columns, int threads, Index copies = 1)
      : rows_(rows),
        columns_(columns),
        strip_(strip_columns(columns)),
        tile_(tile_rows(rows, kMostTileRows, strip_, least_tiles(threads, copies))) {}

  // They fix the order of a sum, so they go by the width alone.
  static Index strips(Index columns) { return ceil_div(columns, strip_columns(columns)); }

  Index tasks() const { return ceil_div(rows_, tile_) * strips(columns_); }
  Index strip(Index task) const { return task % strips(columns_); }
  Range rows(Index task) const { return nth(task / strips(columns_), tile_, rows_); }
  Range columns(Index task) const { return nth(strip(task), strip_, columns_); }

  // Of an array that holds any task's sums.
  Index stride() const { return strip_; }
  Index size() const { return tile_ * strip_; }

 private:
  static Index strip_columns(Index columns) {
    if (!is_wide<T>(columns)) return padded<T>(columns);
    return round_up(ceil_div(columns, kMostStrips), kPanelBytes / sizeof(T));
  }

  Index least_tiles(Index threads, Index copies) const {
    if (strips(columns_) == 1) return threads / std::gcd(threads, copies);
    return ceil_div(kStripsForThread * threads, copies * strips(columns_));
  }

  static Range nth(Index index, Index size, Index total) {
    return {index * size, lesser(size, total - index * size)};
  }

  Index rows_;
  Index columns_;
  Index strip_;
  Index tile_;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
