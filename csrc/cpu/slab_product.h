// The mask product kernel: a tile of mask rows times one slab of a dense matrix.
//
// Each row is summed in one of two ways, by whether its own density is under the caller's limit.
// Its result therefore does not depend on which other rows share its tile.
#pragma once

#include "cpu/buffer.h"
#include "cpu/lane_sums.h"
#include "cpu/row_sums.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Whether dense rows of this length, before they are cut into strips, are summed with a mask row in
// each lane. That wastes nothing on padding, which matters less the longer they are.
template <class T>
bool takes_lanes(Index length) {
  return kVectorBytes == 64 && !is_wide<T>(length);
}

// Below this share of ones, a row is cheaper to sum term by term. Walking a row's bits costs the
// same at any width, so narrow rows favour the tables.
template <class T>
double sparse_density(Index columns) {
  const bool by_lanes = takes_lanes<T>(columns);
  const Index bytes = round_up(columns * Index{sizeof(T)}, by_lanes ? sizeof(T) : kVectorBytes);
  const double share_of_panel = static_cast<double>(lesser(bytes, kPanelBytes)) / kPanelBytes;
  if (by_lanes) return bytes <= kLineBytes ? 0 : kSparseDensityForLanes * share_of_panel;
  return kSparseDensity * share_of_panel;
}

// The same for a whole mask. Each way has a cost however few rows take it, so where a sample shows
// that one would save less than that, every row goes the other way.
template <class T>
double sparse_density(const Mask& mask, Index columns) {
  const double density = sparse_density<T>(columns);
  const Index blocks = mask.inner / kWordBits;
  if (density == 0 || blocks == 0) return density;
  double by_terms = 0;
  double by_tables = 0;
  const Index run = lesser(kLineBytes / sizeof(Word), mask.rows);
  for (Index line = 0; line < kSampledLines; ++line) {
    const Word* words =
        mask.block(line * blocks / kSampledLines) + line * (mask.rows - run) / kSampledLines;
    for (Index r = 0; r < run; ++r) {
      const double excess = static_cast<double>(count_bits(words[r])) / kWordBits - density;
      by_terms += excess < 0 ? -excess : 0;
      by_tables += excess > 0 ? excess : 0;
    }
  }
  const double cost = kSecondWayShare * density * static_cast<double>(run * kSampledLines);
  if (by_terms > cost && by_tables > cost) return density;
  return by_terms > by_tables ? 2 : 0;
}

// sums becomes mask @ dense.
template <class T>
void multiply_slab(MaskTile mask, Dense<T> dense, double sparse_below, Sums<T> sums) {
  const auto few = static_cast<Index>(sparse_below * static_cast<double>(mask.inner));
  int ones[kMostTileRows];
  if (few > 0) mask.count_ones(ones);
  int sparse_rows[kMostTileRows];
  int full_rows[kMostTileRows];
  RowList sparse{sparse_rows, 0};
  RowList full{full_rows, 0};
  const Index written = padded<T>(dense.columns);
  for (int row = 0; row < mask.rows; ++row) {
    std::memset(sums.row(row) + written - padded<T>(1), 0, kLineBytes);  // for the padding
    if (few == 0 || ones[row] >= few) {
      full_rows[full.count++] = row;
    } else if (ones[row] > 0) {
      sparse_rows[sparse.count++] = row;
    } else {
      std::memset(sums.row(row), 0, static_cast<std::size_t>(written) * sizeof(T));
    }
  }

  sum_rows<false>(mask, sparse, dense, sums);
#ifdef __AVX512F__
  if (full.count > 0 && takes_lanes<T>(dense.stride)) {
    return LaneSums<T>(mask, full, dense).store_rows(sums);
  }
#endif
  sum_rows<true>(mask, full, dense, sums);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
