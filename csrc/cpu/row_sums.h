// Mask products with vectors that run along the dense rows, a panel of columns at a time.
#pragma once

#include <bit>

#include "cpu/slab.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// `Width` vectors of one dense row. Its size is a power of two, so that one shift finds it.
template <class T, int Width>
struct alignas(std::bit_ceil(unsigned{Width}) * kVectorBytes) Panel {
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

  BEOSKIT_INLINE Panel operator+(const Panel& other) const {
    Panel sum;
    sum.set(*this);
    sum.add(other);
    return sum;
  }

  // Plain assignment would go through memory.
  BEOSKIT_INLINE void set(const Panel& other) {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) vectors[w] = other.vectors[w];
  }

  BEOSKIT_INLINE void store_at(T* to) const {
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) store(to + w * kLanes<T>, vectors[w]);
  }
};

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

// Entry e becomes the sum of the dense rows first + i over the bits i of e.
template <class T, int Width>
BEOSKIT_NOINLINE void fill_table(Panel<T, Width>* table, const Dense<T>& dense, Index first,
                                 Index column, Index inner) {
  const auto term = [&](int i) { return Panel<T, Width>::read(dense, first + i, column, inner); };
  table[0].set({});
  for (int i = 0; i < kTableBits - 2; ++i) {
    const auto next = term(i);
    for (int e = 0; e < 1 << i; ++e) table[e + (1 << i)].set(table[e] + next);
  }
  // The last two bits go together, which spares most entries a load.
  constexpr Index kQuarter = Index{1} << (kTableBits - 2);
  const auto low = term(kTableBits - 2);
  const auto high = term(kTableBits - 1);
  for (Index e = 0; e < kQuarter; ++e) {
    const auto with_low = table[e] + low;
    table[e + kQuarter].set(with_low);
    table[e + 3 * kQuarter].set(with_low + high);
    table[e + 2 * kQuarter].set(table[e] + high);
  }
}

// The entry that group t of the bits selects in table t. One rotation brings the group to where it
// counts bytes; left to itself, the compiler would shift twice.
template <class Entry>
BEOSKIT_INLINE const Entry& look_up_entry(const Entry* tables, int t, Word bits) {
  constexpr Index kEntries = Index{1} << kTableBits;
  const Index turn = (Index{t} * kTableBits - lowest_bit(sizeof(Entry))) & (kWordBits - 1);
  Word turned = bits >> turn | bits << (-turn & (kWordBits - 1));
  asm("" : "+r"(turned));
  const char* entry =
      reinterpret_cast<const char*>(tables) + (turned & (kEntries - 1) * sizeof(Entry));
  return in_register(reinterpret_cast<const Entry*>(entry))[t * kEntries];
}

// For dense rows: a few mask bits at a time look up a sum that all the rows share.
template <class T, int Width>
void add_by_tables(MaskTile mask, RowList list, Dense<T> dense, Index column,
                   Panel<T, Width>* totals) {
  constexpr Index kSpan = Index{kTableBits} * kTablesAtOnce;
  static_assert(kSpan <= kWordBits);
  Panel<T, Width> tables[kTablesAtOnce << kTableBits];
  Word fields[kMostTileRows];
  for (Index first = 0; first < mask.inner; first += kSpan) {
    for (Index t = 0; t < kTablesAtOnce; ++t) {
      fill_table(tables + (t << kTableBits), dense, first + t * kTableBits, column, mask.inner);
    }
    // Those of every row, which go on vectors, cost less than those of the listed ones.
    mask.read_fields(first, {nullptr, mask.rows}, fields);
    for (Index r = 0; r < list.count; ++r) {
      const Index row = list.rows[r];
      Panel<T, Width> sum;
      sum.set(look_up_entry(tables, 0, fields[row]));
      BEOSKIT_UNROLL
      for (int t = 1; t < kTablesAtOnce; ++t) sum.add(look_up_entry(tables, t, fields[row]));
      Panel<T, Width>& total = *in_register(totals + row);
      total.set(total + sum);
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

// Writes the listed rows of mask @ dense, as far as whole vectors reach. A panel is summed in an
// array of its own, since wide rows of `sums` would each take a page of memory.
template <bool ByTables, class T>
void sum_rows(MaskTile mask, RowList list, Dense<T> dense, T* sums) {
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
        totals[list.rows[r]].store_at(sums + list.rows[r] * dense.stride() + column);
      }
    });
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
