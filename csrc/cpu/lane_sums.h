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
  void store_rows(Sums<T> sums) {
    for (Index column = 0; column < dense_.columns; column += kPanelColumns) {
      panel_ = dense_.rows + column;
      columns_ = lesser(kPanelColumns, dense_.columns - column);
      std::memset(totals_, 0, static_cast<std::size_t>(rows_ * columns_) * sizeof(T));
      for (Index first = 0; first < mask_.inner; first += kRunBits) add_run(first);
      store_totals({sums.data + column, sums.stride});
    }
  }

 private:
  static constexpr int kBits = sizeof(T) == 4 ? 5 : 4;
  // A lane holds one field of a mask row. Each 16 bits of it are a part, with whole groups of
  // kBits.
  using Field = LaneField<T>;
  static constexpr Index kParts = sizeof(Field) / 2;
  static constexpr Index kPartGroups = 16 / kBits;
  static constexpr Index kPartBits = kPartGroups * kBits;
  static constexpr Index kFieldBits = kParts * kPartBits;
  static constexpr Index kRunBits = kLaneTerms / kFieldBits * kFieldBits;
  static constexpr Index kTileRows = kLaneVectors * kLanes<T>;
  static constexpr Index kPanelColumns = kPanelBytes / sizeof(T);

  struct Table {
    Vector<T> low;
    Vector<T> high;
  };

  // Adds the run of terms from `first` on to the totals of the present panel.
  void add_run(Index first) {
    const Index count = lesser(kRunBits, mask_.inner - first);
    for (Index i = 0; i < count; i += kFieldBits) read_fields(first + i, fields_[i / kFieldBits]);
    for (Index i = 0; i < kRunBits; ++i) weights_[i] = i < count ? dense_.weight(first + i) : 0;
    const Index passes = ceil_div(columns_, kLaneColumns);
    for (Index pass = 0, done = 0; pass < passes; ++pass) {
      const Index width = ceil_div(columns_ - done, passes - pass);
      add_columns<kLaneColumns>(first, done, width);
      done += width;
    }
  }

  // What a field holds past the last term does not matter, since the weights are zero there.
  void read_fields(Index first, Field* fields) const {
    mask_.read_fields(first, list_, fields);
    if constexpr (kPartBits == 15) {
      for (Index r = 0; r < list_.count; ++r) fields[r] += fields[r] >> kPartBits << kPartBits;
    }
    for (Index r = list_.count; r < rows_; ++r) fields[r] = 0;
  }

  template <int Columns>
  void add_columns(Index first, Index column, Index width) {
    if constexpr (Columns > 1) {
      if (width < Columns) return add_columns<Columns - 1>(first, column, width);
    }
    const Index count = lesser(kRunBits, mask_.inner - first);
    Table tables[kRunBits / kBits][Columns];
    fill(tables, panel_ + first * dense_.stride + column, count);
    for (Index row = 0; row < rows_; row += kTileRows) {
      add_tile(total(row, column), fields_[0] + row, ceil_div(count, kBits), tables);
    }
  }

  // Entry e of each column's table becomes the sum of its group's terms i over the bits i of e.
  template <int Columns>
  BEOSKIT_NOINLINE void fill(Table (*tables)[Columns], const T* terms, Index count) const {
    const Index stride = dense_.stride;
    for (Index first = 0; first < count; first += kBits, ++tables) {
      const T* rows[kBits];
      Vector<T> factors[kBits];
      BEOSKIT_UNROLL
      for (int i = 0; i < kBits; ++i) {
        rows[i] = in_register(terms);
        terms += first + i + 1 < count ? stride : 0;
        factors[i] = (i < kBits - 1 ? lanes_with_bit<T>(i) : splat<T>(1)) * weights_[first + i];
      }
      asm("" : "+v"(factors[kBits - 1]));  // or the compiler multiplies scalars and spreads each
      BEOSKIT_UNROLL
      for (int c = 0; c < Columns; ++c) {
        Vector<T> low = factors[0] * rows[0][c];
        BEOSKIT_UNROLL
        for (int i = 1; i < kBits - 1; ++i) low += factors[i] * rows[i][c];
        (*tables)[c] = {low, low + factors[kBits - 1] * rows[kBits - 1][c]};
      }
    }
  }

  // It needs nearly every register, and inlined it would share them with its caller's loops.
  template <int Columns>
  static BEOSKIT_NOINLINE void add_tile(T* totals, const Field* fields, Index groups,
                                        const Table (*tables)[Columns]) {
    Vector<T> sums[Columns][kLaneVectors] = {};
    for (std::size_t part = 0; groups > 0; groups -= kPartGroups, ++part) {
      // Loading from further on brings a part to the lowest bits.
      const char* start = reinterpret_cast<const char*>(fields + part / kParts * kMostTileRows);
      Vector<Field> bits[kLaneVectors];
      BEOSKIT_UNROLL
      for (int v = 0; v < kLaneVectors; ++v) {
        bits[v] = Vector<Field>(load(start + v * sizeof(bits[v]) + part % kParts * 2));
      }
      for (const auto* last = tables + lesser(kPartGroups, groups); tables != last; ++tables) {
        BEOSKIT_UNROLL
        for (int c = 0; c < Columns; ++c) {
          const auto [low, high] = (*tables)[c];
          BEOSKIT_UNROLL
          for (int v = 0; v < kLaneVectors; ++v) sums[c][v] += look_up<T>(low, high, bits[v]);
        }
        BEOSKIT_UNROLL
        for (int v = 0; v < kLaneVectors; ++v) bits[v] = shift_parts<T>(bits[v], kBits);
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

  void store_totals(Sums<T> sums) {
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
          store(sums.row(list_.rows[row + r]) + column, square[r]);
        }
      }
    }
  }

  T* total(Index row, Index column) {
    return totals_ + (row / kTileRows * columns_ + column) * kTileRows + row % kTileRows;
  }

  alignas(kLineBytes) Field fields_[kRunBits / kFieldBits + 1][kMostTileRows];  // one to read into
  alignas(kLineBytes) T totals_[kMostTileRows * kPanelColumns];
  alignas(kLineBytes) T weights_[kRunBits];
  MaskTile mask_;
  RowList list_;
  Dense<T> dense_;
  Index rows_;
  const T* panel_ = nullptr;  // the present panel's first row
  Index columns_ = 0;         // of that panel
};

#endif

}  // namespace beoskit::cpu::BEOSKIT_ISA
