// The mask product kernel: a tile of mask rows times one slab of a dense matrix.
//
// Each row is summed in one of two ways, chosen by its own density. Its result therefore does not
// depend on which other rows share its tile.
#pragma once

#include "cpu/buffer.h"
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
  Word word(Index block, Index row) const { return words[block * stride + row]; }
  Index ones(Index row) const {
    Index count = 0;
    for (Index block = 0; block < blocks(); ++block) count += count_bits(word(block, row));
    return count;
  }
};

struct RowList {
  const int* rows;
  Index count;
};

// `Width` vectors of one dense row.
template <class T, int Width>
struct Panel {
  Vector<T> vectors[Width];

  static BEOSKIT_INLINE Panel read(const Dense<T>& dense, Index row, Index column, Index inner) {
    Panel panel{};
    if (row >= inner) return panel;
    const T* from = dense.rows + row * dense.stride() + column;
    const T weight = dense.weights == nullptr ? 1 : dense.weights[row];
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) panel.vectors[w] = load(from + w * kLanes<T>) * weight;
    return panel;
  }

  BEOSKIT_INLINE void add(const Panel& other) {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) vectors[w] += other.vectors[w];
  }

  // Plain assignment would go through memory.
  BEOSKIT_INLINE void set(const Panel& other) {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) vectors[w] = other.vectors[w];
  }

  BEOSKIT_INLINE void add_to(T* sums) const {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) {
      store(sums + w * kLanes<T>, load(sums + w * kLanes<T>) + vectors[w]);
    }
  }
};

// For sparse rows: adds the dense rows that the mask selects, one by one.
template <class T, int Width>
void add_by_terms(MaskTile mask, RowList list, Dense<T> dense, Index column, T* sums) {
  Panel<T, Width> terms[kSparseWords][kWordBits];
  const Index stride = dense.stride();
  for (Index first = 0; first < mask.blocks(); first += kSparseWords) {
    const Index words = lesser(kSparseWords, mask.blocks() - first);
    for (Index i = 0; i < words * kWordBits; ++i) {
      terms[i / kWordBits][i % kWordBits].set(
          Panel<T, Width>::read(dense, first * kWordBits + i, column, mask.inner));
    }
    for (Index r = 0; r < list.count; ++r) {
      const Index row = list.rows[r];
      Panel<T, Width> sum{};
      for (Index w = 0; w < words; ++w) {
        for (Word bits = mask.word(first + w, row); bits != 0; bits &= bits - 1) {
          sum.add(*in_register(&terms[w][lowest_bit(bits)]));
        }
      }
      sum.add_to(sums + row * stride + column);
    }
  }
}

// Entry e of the table becomes the sum of the dense rows first + i over the bits i of e.
template <class T, int Width>
BEOSKIT_INLINE void fill_table(Panel<T, Width>* table, const Dense<T>& dense, Index first,
                               Index column, Index inner) {
  table[0].set({});
  BEOSKIT_UNROLL
  for (int i = 0; i < kTableBits; ++i) {
    const auto term = Panel<T, Width>::read(dense, first + i, column, inner);
    const int filled = 1 << i;
    BEOSKIT_UNROLL
    for (int e = 0; e < filled; ++e) {
      Panel<T, Width> sum;
      sum.set(term);
      sum.add(table[e]);
      table[e + filled].set(sum);
    }
  }
}

// For dense rows: a few mask bits at a time look up a sum that all the rows share.
template <class T, int Width>
void add_by_tables(MaskTile mask, RowList list, Dense<T> dense, Index column, T* sums) {
  constexpr Index kEntries = Index{1} << kTableBits;
  constexpr Index kSpan = Index{kTableBits} * kTablesAtOnce;
  static_assert(kWordBits % kSpan == 0);
  Panel<T, Width> tables[kTablesAtOnce * kEntries];
  const Index stride = dense.stride();
  for (Index first = 0; first < mask.inner; first += kSpan) {
    for (Index t = 0; t < kTablesAtOnce; ++t) {
      fill_table(tables + t * kEntries, dense, first + t * kTableBits, column, mask.inner);
    }
    for (Index r = 0; r < list.count; ++r) {
      const Index row = list.rows[r];
      const Word bits = mask.word(first / kWordBits, row) >> (first % kWordBits);
      Panel<T, Width> sum;
      sum.set(*in_register(tables + bits % kEntries));
      BEOSKIT_UNROLL
      for (Index t = 1; t < kTablesAtOnce; ++t) {
        sum.add(in_register(tables + (bits >> (t * kTableBits)) % kEntries)[t * kEntries]);
      }
      sum.add_to(sums + row * stride + column);
    }
  }
}

constexpr int kWidestPanel = static_cast<int>(lesser(kPanelBytes / kVectorBytes, 8));

template <class T, int Width = kWidestPanel>
void add_panel(MaskTile mask, RowList sparse, RowList full, Dense<T> dense, Index column, T* sums) {
  if constexpr (Width > 1) {
    if (dense.columns - column <= (Width - 1) * kLanes<T>) {
      add_panel<T, Width - 1>(mask, sparse, full, dense, column, sums);
      return;
    }
  }
  if (sparse.count > 0) add_by_terms<T, Width>(mask, sparse, dense, column, sums);
  if (full.count > 0) add_by_tables<T, Width>(mask, full, dense, column, sums);
}

// sums, of shape (mask.rows, dense.stride()), becomes mask @ dense.
template <class T>
void multiply_slab(MaskTile mask, Dense<T> dense, T* sums) {
  // Walking a row's bits costs the same at any width, so narrow rows favour the tables.
  const Index row_bytes = round_up(dense.columns * Index{sizeof(T)}, kVectorBytes);
  const double few = kSparseDensity * static_cast<double>(mask.inner) *
                     static_cast<double>(lesser(row_bytes, kPanelBytes)) / kPanelBytes;
  int sparse_rows[kMostTileRows];
  int full_rows[kMostTileRows];
  RowList sparse{sparse_rows, 0};
  RowList full{full_rows, 0};
  for (int row = 0; row < mask.rows; ++row) {
    const auto ones = static_cast<double>(mask.ones(row));
    if (ones >= few) {
      full_rows[full.count++] = row;
    } else if (ones > 0) {
      sparse_rows[sparse.count++] = row;
    }
  }

  std::memset(sums, 0, static_cast<std::size_t>(mask.rows * dense.stride()) * sizeof(T));
  for (Index column = 0; column < dense.columns; column += kWidestPanel * kLanes<T>) {
    add_panel<T>(mask, sparse, full, dense, column, sums);
  }
}

// The rows in one task, such that every thread gets as many tasks.
inline Index tile_rows(Index rows, Index columns, int threads) {
  const Index most = greater(lesser(kMostTileRows, kMostTileNumbers / columns), kLeastTileRows);
  const Index tiles = round_up(ceil_div(greater(rows, 1), most), threads);
  return greater(ceil_div(rows, tiles), lesser(kLeastTileRows, greater(rows, 1)));
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
