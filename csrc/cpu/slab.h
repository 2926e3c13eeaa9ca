// The operands of the mask product kernels: a tile of mask rows, and one slab of a dense matrix.
#pragma once

#include "cpu/packed.h"
#include "cpu/simd.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// diag(weights) @ rows. The rows are padded with zeros, and null weights are ones.
template <class T>
struct Dense {
  const T* rows;
  const T* weights;
  Index columns;

  Index stride() const { return padded<T>(columns); }
  T weight(Index i) const { return weights == nullptr ? 1 : weights[i]; }
  Dense from_row(Index i) const {
    return {rows + i * stride(), weights == nullptr ? nullptr : weights + i, columns};
  }
};

// Some rows of a mask, within one slab.
struct MaskTile {
  const Word* words;
  Index stride;  // between the words of one row
  Index rows;
  Index inner;

  Index blocks() const { return ceil_div(inner, kWordBits); }
  const Word* block(Index index) const { return words + index * stride; }

  // Block by block, since the words of one row may all fall in one set of the cache.
  void count_ones(int* counts) const {
    for (Index row = 0; row < rows; ++row) counts[row] = 0;
    for (Index b = 0; b < blocks(); ++b) {
      for (Index row = 0; row < rows; ++row)
        counts[row] += static_cast<int>(count_bits(block(b)[row]));
    }
  }
};

struct RowList {
  const int* rows;
  Index count;
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
