// Mask products with vectors that run along the dense rows, a panel of columns at a time.
#pragma once

#include "cpu/slab.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// `Width` vectors of one dense row.
template <class T, int Width>
struct Panel {
  Vector<T> vectors[Width];

  static BEOSKIT_INLINE Panel at(const T* from, T weight = 1) {
    Panel panel;
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) panel.vectors[w] = load(from + w * kLanes<T>) * weight;
    return panel;
  }

  static BEOSKIT_INLINE Panel read(const Dense<T>& dense, Index row, Index column, Index inner) {
    if (row >= inner) return {};
    return at(dense.rows + row * dense.stride() + column, dense.weight(row));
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
//
// Each word of the mask is taken for all the rows, in the order of how many ones they have in it.
// The processor can then predict where each row's loop ends.
template <class T, int Width>
void add_by_terms(MaskTile mask, RowList list, Dense<T> dense, Index column, T* sums) {
  const Index stride = dense.stride();
  for (Index block = 0; block < mask.blocks(); ++block) {
    Panel<T, Width> terms[kWordBits];
    for (Index i = 0; i < kWordBits; ++i) {
      terms[i].set(Panel<T, Width>::read(dense, block * kWordBits + i, column, mask.inner));
    }

    // A linked list of rows for each count of ones.
    const Word* words = mask.block(block);
    int heads[kWordBits + 1];
    int next[kMostTileRows];
    for (int& head : heads) head = -1;
    for (Index r = list.count - 1; r >= 0; --r) {
      const int row = list.rows[r];
      int& head = heads[count_bits(words[row])];
      next[row] = head;
      head = row;
    }

    for (Index ones = 1; ones <= kWordBits; ++ones) {
      for (Index row = heads[ones]; row >= 0; row = next[row]) {
        Word bits = words[row];
        Panel<T, Width> sum;
        sum.set(*in_register(&terms[lowest_bit(bits)]));
        while ((bits &= bits - 1) != 0) sum.add(*in_register(&terms[lowest_bit(bits)]));
        sum.add_to(in_register(sums + row * stride + column));
      }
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
      const Word bits = mask.block(first / kWordBits)[row] >> (first % kWordBits);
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

// Calls body<Width>() with the narrowest panel that holds `columns`, or else with the widest.
template <class T, int Width = kWidestPanel, class Body>
BEOSKIT_INLINE void with_panel_width(Index columns, const Body& body) {
  if constexpr (Width > 1) {
    if (columns <= (Width - 1) * kLanes<T>) return with_panel_width<T, Width - 1>(columns, body);
  }
  body.template operator()<Width>();
}

// Adds the listed rows of mask @ dense to `sums`.
template <bool ByTables, class T>
void add_rows(MaskTile mask, RowList list, Dense<T> dense, T* sums) {
  if (list.count == 0) return;
  for (Index column = 0; column < dense.columns; column += kWidestPanel * kLanes<T>) {
    with_panel_width<T>(dense.columns - column, [&]<int Width> {
      if constexpr (ByTables) {
        add_by_tables<T, Width>(mask, list, dense, column, sums);
      } else {
        add_by_terms<T, Width>(mask, list, dense, column, sums);
      }
    });
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
