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
      : dense_(dense), list_(list), inner_(mask.inner), rows_(round_up(list.count, kTileRows)) {
    for (Index block = 0; block < mask.blocks(); ++block) {
      Word* words = words_ + block * rows_;
      if (list.count == mask.rows) {
        for (Index r = 0; r < list.count; ++r) words[r] = mask.word(block, r);
      } else {
        for (Index r = 0; r < list.count; ++r) words[r] = mask.word(block, list.rows[r]);
      }
      for (Index r = list.count; r < rows_; ++r) words[r] = 0;
    }
  }

  // Writes the listed rows of mask @ dense.
  void store_rows(T* sums) {
    const Index passes = ceil_div(dense_.columns, kLaneColumns);
    for (Index pass = 0, column = 0; pass < passes; ++pass) {
      const Index count = ceil_div(dense_.columns - column, passes - pass);
      store_columns<kLaneColumns>(column, count, sums);
      column += count;
    }
  }

 private:
  static constexpr int kBits = sizeof(T) == 4 ? 5 : 4;
  static constexpr int kGroups = static_cast<int>(ceil_div(kWordBits, kBits));  // in a word
  static constexpr int kGroupsInLane = 8 * sizeof(T) / kBits;
  static constexpr Index kTileRows = kLaneVectors * kLanes<T>;

  struct Table {
    Vector<T> low;
    Vector<T> high;
  };

  template <int Columns>
  void store_columns(Index column, Index count, T* sums) const {
    if constexpr (Columns > 1) {
      if (count < Columns) return store_columns<Columns - 1>(column, count, sums);
    }
    Table tables[kLaneWords * kGroups][Columns];
    alignas(kLineBytes) T totals[kMostTileRows / kTileRows][Columns][kTileRows];
    std::memset(totals, 0, static_cast<std::size_t>(rows_ * Columns) * sizeof(T));
    const Index blocks = ceil_div(inner_, kWordBits);
    for (Index first = 0; first < blocks; first += kLaneWords) {
      const Index words = lesser(kLaneWords, blocks - first);
      for (Index g = 0; g < words * kGroups; ++g) {
        fill(tables[g], (first + g / kGroups) * kWordBits + g % kGroups * kBits, column);
      }
      for (Index row = 0; row < rows_; row += kTileRows) {
        add_tile(totals[row / kTileRows], words_ + first * rows_ + row, words, tables);
      }
    }
    const Index stride = dense_.stride();
    for (Index r = 0; r < list_.count; ++r) {
      T* target = sums + list_.rows[r] * stride + column;
      BEOSKIT_UNROLL
      for (int c = 0; c < Columns; ++c) target[c] = totals[r / kTileRows][c][r % kTileRows];
    }
  }

  // Entry e of each column's table becomes the sum of the terms first + i over the bits i of e.
  template <int Columns>
  BEOSKIT_INLINE void fill(Table (&tables)[Columns], Index first, Index column) const {
    Vector<T> sums[Columns] = {};
    BEOSKIT_UNROLL
    for (int i = 0; i < kBits; ++i) {
      const Index term = lesser(first + i, inner_ - 1);  // the mask is zero past the last
      const T* row = dense_.rows + term * dense_.stride() + column;
      const T weight = dense_.weights == nullptr ? 1 : dense_.weights[term];
      const Vector<T> factors = i < kBits - 1 ? lanes_with_bit<T>(i, weight) : splat(weight);
      BEOSKIT_UNROLL
      for (int c = 0; c < Columns; ++c) {
        if (i == kBits - 1) tables[c].low = sums[c];
        sums[c] += factors * row[c];
      }
    }
    BEOSKIT_UNROLL
    for (int c = 0; c < Columns; ++c) tables[c].high = sums[c];
  }

  template <int Columns>
  BEOSKIT_INLINE void add_tile(T (&totals)[Columns][kTileRows], const Word* words, Index count,
                               const Table (*tables)[Columns]) const {
    Vector<T> sums[Columns][kLaneVectors] = {};
    for (Index w = 0; w < count; ++w, words += rows_) {
      for (int group = 0; group < kGroups; group += kGroupsInLane) {
        LaneBits<T> bits[kLaneVectors];
        BEOSKIT_UNROLL
        for (int v = 0; v < kLaneVectors; ++v)
          bits[v] = lane_bits<T>(words + v * kLanes<T>, group * kBits);
        for (Index left = lesser(kGroupsInLane, kGroups - group); left > 0; --left, ++tables) {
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
    }
    BEOSKIT_UNROLL
    for (int c = 0; c < Columns; ++c) {
      BEOSKIT_UNROLL
      for (int v = 0; v < kLaneVectors; ++v) {
        store(&totals[c][v * kLanes<T>], load(&totals[c][v * kLanes<T>]) + sums[c][v]);
      }
    }
  }

  Dense<T> dense_;
  RowList list_;
  Index inner_;
  Index rows_;
  alignas(kLineBytes) Word words_[kSlabWords * kMostTileRows];  // (blocks, rows_)
};

#endif

}  // namespace beoskit::cpu::BEOSKIT_ISA
