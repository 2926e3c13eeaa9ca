// Mask products with a mask row in each lane, for AVX-512.
//
// A table of the 32 sums of five terms fits in two vectors, and one shuffle looks up 16 mask rows
// in it. Unlike vectors that run along the dense rows, this wastes nothing on padding, however few
// the columns. Float64 has 16 sums of four terms, and 8 rows.
#pragma once

#include "cpu/slab.h"

namespace beoskit::cpu::BEOSKIT_ISA {

#ifdef __AVX512F__

template <class T>
class LaneSums {
 public:
  LaneSums(MaskTile mask, RowList list, Dense<T> dense)
      : mask_(mask), list_(list), dense_(dense), rows_(round_up(list.count, kTileRows)) {}

  // Writes the listed rows of mask @ dense, with their padding.
  void store_rows(T* sums) {
    for (Index column = 0; column < dense_.columns; column += kPanelColumns) {
      columns_ = lesser(kPanelColumns, dense_.columns - column);
      std::memset(totals_, 0, static_cast<std::size_t>(rows_ * columns_) * sizeof(T));
      for (Index first = 0; first < mask_.inner; first += kRunBits) add_run(first, column);
      store_totals(sums + column);
    }
  }

 private:
  static constexpr int kBits = sizeof(T) == 4 ? 5 : 4;
  // A lane holds one field of a mask row, which is a whole number of groups of kBits.
  using Field = LaneField<T>;
  static constexpr Index kFieldGroups = 8 * sizeof(Field) / kBits;
  static constexpr Index kFieldBits = kFieldGroups * kBits;
  static constexpr Index kRunBits = kLaneTerms / kFieldBits * kFieldBits;
  static constexpr Index kTileRows = kLaneVectors * kLanes<T>;
  static constexpr Index kPanelColumns = kPanelBytes / sizeof(T);

  struct Table {
    Vector<T> low;
    Vector<T> high;
  };

  // Adds one run of terms to the totals of the panel that starts at `column`.
  void add_run(Index first, Index column) {
    const Index count = lesser(kRunBits, mask_.inner - first);
    for (Index i = 0; i < count; i += kFieldBits) read_fields(first + i, fields_[i / kFieldBits]);
    read_terms(dense_.from_row(first), count, column);
    const Index passes = ceil_div(columns_, kLaneColumns);
    for (Index pass = 0, done = 0; pass < passes; ++pass) {
      const Index width = ceil_div(columns_ - done, passes - pass);
      add_columns<kLaneColumns>(done, width, ceil_div(count, kBits));
      done += width;
    }
  }

  // What a field holds past the last term does not matter, since `read_terms` gives zeros there.
  void read_fields(Index first, Field* fields) const {
    const Word* low = mask_.words + first / kWordBits * mask_.stride;
    const Word* high = first / kWordBits + 1 < mask_.blocks() ? low + mask_.stride : low;
    const Index shift = first % kWordBits;
    const auto field = [=](Index row) {
      return static_cast<Field>(low[row] >> shift | high[row] << 1 << (kWordBits - 1 - shift));
    };
    const RowList list = list_;
    if (list.count == mask_.rows) {
      for (Index r = 0; r < list.count; ++r) fields[r] = field(r);
    } else {
      for (Index r = 0; r < list.count; ++r) fields[r] = field(list.rows[r]);
    }
    for (Index r = list.count; r < rows_; ++r) fields[r] = 0;
  }

  void read_terms(Dense<T> dense, Index count, Index column) {
    const Index columns = columns_;
    for (Index i = 0; i < count; ++i) {
      const T* row = dense.rows + i * dense.stride() + column;
      const T weight = dense.weight(i);
      for (Index c = 0; c < columns; c += kLanes<T>) store(&terms_[i][c], load(row + c) * weight);
    }
    for (Index i = count; i % kBits != 0; ++i) std::memset(terms_[i], 0, kPanelBytes);
  }

  template <int Columns>
  void add_columns(Index column, Index count, Index groups) {
    if constexpr (Columns > 1) {
      if (count < Columns) return add_columns<Columns - 1>(column, count, groups);
    }
    Table tables[kRunBits / kBits][Columns];
    for (Index g = 0; g < groups; ++g) fill(tables[g], in_register(&terms_[g * kBits][column]));
    for (Index row = 0; row < rows_; row += kTileRows) {
      add_tile(in_register(total(row, column)), row, groups, tables);
    }
  }

  // Entry e of each column's table becomes the sum of the group's terms i over the bits i of e.
  template <int Columns>
  static BEOSKIT_INLINE void fill(Table (&tables)[Columns], const T* terms) {
    BEOSKIT_UNROLL
    for (int c = 0; c < Columns; ++c) {
      const auto term = [&](int i) { return terms[i * kPanelColumns + c]; };
      Vector<T> sums = lanes_with_bit<T>(0) * term(0);
      BEOSKIT_UNROLL
      for (int i = 1; i < kBits - 1; ++i) sums += lanes_with_bit<T>(i) * term(i);
      tables[c] = {sums, sums + term(kBits - 1)};
    }
  }

  template <int Columns>
  BEOSKIT_INLINE void add_tile(T* totals, Index row, Index groups,
                               const Table (*tables)[Columns]) const {
    Vector<T> sums[Columns][kLaneVectors] = {};
    for (const auto* fields = fields_; groups > 0; groups -= kFieldGroups, ++fields) {
      Vector<Field> bits[kLaneVectors];
      BEOSKIT_UNROLL
      for (int v = 0; v < kLaneVectors; ++v) bits[v] = load(*fields + row + v * kLanes<T>);
      for (const auto* last = tables + lesser(kFieldGroups, groups); tables != last; ++tables) {
        BEOSKIT_UNROLL
        for (int c = 0; c < Columns; ++c) {
          Vector<T> high = (*tables)[c].high;
          asm("" : "+v"(high));  // or the compiler loads it again for each use
          BEOSKIT_UNROLL
          for (int v = 0; v < kLaneVectors; ++v)
            sums[c][v] += look_up<T>((*tables)[c].low, high, bits[v]);
        }
        BEOSKIT_UNROLL
        for (int v = 0; v < kLaneVectors; ++v) bits[v] >>= kBits;
      }
    }
    BEOSKIT_UNROLL
    for (int c = 0; c < Columns; ++c) {
      BEOSKIT_UNROLL
      for (int v = 0; v < kLaneVectors; ++v, totals += kLanes<T>) {
        store(totals, load(totals) + sums[c][v]);
      }
    }
  }

  void store_totals(T* sums) {
    const Index stride = dense_.stride();
    for (Index row = 0; row < list_.count; row += kLanes<T>) {
      const Index rows = lesser(kLanes<T>, list_.count - row);
      for (Index column = 0; column < columns_; column += kLanes<T>) {
        const T* first = total(row, column);
        Vector<T> square[kLanes<T>];
        BEOSKIT_UNROLL
        for (Index c = 0; c < kLanes<T>; ++c) {
          square[c] = column + c < columns_ ? load(first + c * kTileRows) : Vector<T>{};
        }
        transpose_lanes<T>(square);
        for (Index r = 0; r < rows; ++r) {
          store(sums + list_.rows[row + r] * stride + column, square[r]);
        }
      }
    }
  }

  T* total(Index row, Index column) {
    return totals_ + (row / kTileRows * columns_ + column) * kTileRows + row % kTileRows;
  }

  MaskTile mask_;
  RowList list_;
  Dense<T> dense_;
  Index rows_;
  Index columns_ = 0;  // of the present panel
  alignas(kLineBytes) Field fields_[kRunBits / kFieldBits][kMostTileRows];
  alignas(kLineBytes) T terms_[kRunBits][kPanelColumns];
  alignas(kLineBytes) T totals_[kMostTileRows * kPanelColumns];
};

#endif

}  // namespace beoskit::cpu::BEOSKIT_ISA
