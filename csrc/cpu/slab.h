// The operands of the mask product kernels: a tile of mask rows, and one slab of a dense matrix.
#pragma once

#include "cpu/packed.h"
#include "cpu/simd.h"

namespace beoskit::cpu::BEOSKIT_ISA {

struct Range {
  Index first;
  Index count;
};

template <class T>
bool is_wide(Index columns) {
  return columns * Index{sizeof(T)} > kMostNarrowBytes;
}

// diag(weights) @ rows. The rows can be read to the end of a cache line, and null weights are ones.
template <class T>
struct Dense {
  const T* rows;
  const T* weights;
  Index columns;
  Index stride;

  // For rows that are laid out as those of the points.
  static Dense like(const Packed<T>& points, const T* rows, const T* weights = nullptr) {
    return {rows, weights, points.d + 1, points.stride()};
  }

  T weight(Index i) const { return weights == nullptr ? 1 : weights[i]; }
  Dense part(Index first_row, Range strip) const {
    return {rows + first_row * stride + strip.first,
            weights == nullptr ? nullptr : weights + first_row, strip.count, stride};
  }
};

// Where a product goes. Its rows are written to the end of a cache line.
template <class T>
struct Sums {
  T* data;
  Index stride;

  T* row(Index r) const { return data + r * stride; }
};

struct RowList {
  const int* rows;
  Index count;
};

// Some rows of a mask, within one slab.
struct MaskTile {
  const Word* words;
  Index stride;  // between the words of one row
  Index rows;
  Index inner;

  // At most `inner` columns, from `first` on, which is where a word begins.
  static MaskTile of(const Mask& mask, Range rows, Index first, Index inner) {
    return {mask.block(first / kWordBits) + rows.first, mask.rows, rows.count,
            lesser(inner, mask.inner - first)};
  }

  Index blocks() const { return ceil_div(inner, kWordBits); }
  const Word* block(Index index) const { return words + index * stride; }

  // The bits of each listed row from `first` on, as many as fit. Any past `inner` are arbitrary.
  template <class Field>
  void read_fields(Index first, RowList list, Field* fields) const {
    const Word* low = block(first / kWordBits);
    const Word* high = block(lesser(first / kWordBits + 1, blocks() - 1));
    const Index shift = first % kWordBits;
    const auto field = [=](Index row) {
      return static_cast<Field>(low[row] >> shift | high[row] << 1 << (kWordBits - 1 - shift));
    };
    if (list.count == rows) {
      for (Index r = 0; r < list.count; ++r) fields[r] = field(r);
    } else {
      for (Index r = 0; r < list.count; ++r) fields[r] = field(list.rows[r]);
    }
  }

  // Block by block, since the words of one row may all fall in one set of the cache.
  void count_ones(int* counts) const {
    for (Index row = 0; row < rows; ++row) counts[row] = 0;
    for (Index b = 0; b < blocks(); ++b) {
      for (Index row = 0; row < rows; ++row)
        counts[row] += static_cast<int>(count_bits(block(b)[row]));
    }
  }
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
