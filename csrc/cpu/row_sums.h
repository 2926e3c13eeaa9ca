// Mask products with vectors that run along the dense rows, a panel of columns at a time.
#pragma once

#include "cpu/sum_tables.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// For sparse rows: adds the dense rows that the mask selects, one by one.
//
// Each word of the mask is taken for all the rows, in the order of how many ones they have in it.
// The processor can then predict where each row's loop ends.
template <class T, int Width>
void add_by_terms(MaskTile mask, RowList list, Dense<T> dense, Index column,
                  Panel<T, Width>* totals) {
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
        Panel<T, Width>& total = *in_register(totals + row);
        total.set(total + sum);
      }
    }
  }
}

// For dense rows: a few mask bits at a time look up a sum that all the rows share.
//
// The additions to one sum wait for each other, so several rows go together.
template <class T, int Width>
BEOSKIT_NOINLINE void add_by_tables(MaskTile mask, RowList list, Dense<T> dense, Index column,
                                    Panel<T, Width>* totals) {
  constexpr int kTogether = kTableSums / Width;
  SumTables<T, Width> tables;
  for (Index block = 0; block < mask.blocks(); ++block) {
    tables.fill(dense, block * kWordBits, column, mask.inner);
    const Word* words = mask.block(block);
    Index r = 0;
    for (; r + kTogether <= list.count; r += kTogether) {
      tables.template add<kTogether>(words, list.rows + r, totals);
    }
    for (; r < list.count; ++r) tables.template add<1>(words, list.rows + r, totals);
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

// Writes the listed rows of mask @ dense, as far as whole vectors reach. A panel is summed in an
// array of its own, since wide rows of `sums` would each take a page of memory.
template <bool ByTables, class T>
void sum_rows(MaskTile mask, RowList list, Dense<T> dense, Sums<T> sums) {
  if (list.count == 0) return;
  constexpr int kWidest = ByTables ? kTableBytes / kVectorBytes : kWidestPanel;
  for (Index column = 0; column < dense.columns; column += kWidest * kLanes<T>) {
    with_panel_width<T, kWidest>(dense.columns - column, [&]<int Width> {
      Panel<T, Width> totals[kMostTileRows];
      for (Index r = 0; r < list.count; ++r) totals[list.rows[r]].set({});
      if constexpr (ByTables) {
        add_by_tables<T, Width>(mask, list, dense, column, totals);
      } else {
        add_by_terms<T, Width>(mask, list, dense, column, totals);
      }
      for (Index r = 0; r < list.count; ++r) {
        totals[list.rows[r]].store_at(sums.row(list.rows[r]) + column);
      }
    });
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
