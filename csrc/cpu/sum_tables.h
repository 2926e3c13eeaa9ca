// Tables of the sums of dense rows, in which a mask row looks up a word at a time.
#pragma once

#include "cpu/panel.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// The terms are cut into groups of nearly one size, and each group has a table.
template <class T, int Width>
class SumTables {
 public:
  using Entry = Panel<T, Width>;

  // Takes the terms from `first` on, and fetches those that come next.
  BEOSKIT_NOINLINE void fill(const Dense<T>& dense, Index first, Index column, Index inner) {
    for (int t = 0; t < kTablesAtOnce; ++t) {
      Entry terms[kLeastBits + 1];
      for (int i = 0; i < bits(t); ++i) {
        const Index row = first + first_bit(t) + i;
        terms[i].set(Entry::read(dense, row, column, inner));
        if (row + kWordBits < inner) Entry::prefetch(dense, row + kWordBits, column);
      }
      fill_table(entries_ + first_entry(t), Index{1} << bits(t), terms);
    }
  }

  // Adds to the totals of `Count` rows the terms that their words select.
  template <int Count>
  BEOSKIT_INLINE void add(const Word* words, const int* rows, Entry* totals) const {
    // With a base for each vector, the compiler leaves the sum of base and offset to the load.
    const char* bases[Width];
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) {
      bases[w] = in_register(reinterpret_cast<const char*>(entries_[0].vectors + w));
    }
    Word chosen[Count];
    Entry sums[Count];
    BEOSKIT_UNROLL
    for (int r = 0; r < Count; ++r) {
      chosen[r] = words[rows[r]];
      sums[r].set(entry(bases, 0, chosen[r]));
      sums[r].hold();
    }
    BEOSKIT_UNROLL
    for (int t = 1; t < kTablesAtOnce; ++t) {
      BEOSKIT_UNROLL
      for (int r = 0; r < Count; ++r) {
        sums[r].add(entry(bases, t, chosen[r]));
        sums[r].hold();  // or the compiler takes the rows one after another
      }
    }
    BEOSKIT_UNROLL
    for (int r = 0; r < Count; ++r) {
      Entry& total = *in_register(totals + rows[r]);
      total.set(total + sums[r]);
    }
  }

 private:
  static constexpr int kLeastBits = int{kWordBits} / kTablesAtOnce;

  static constexpr int first_bit(int t) { return t * int{kWordBits} / kTablesAtOnce; }
  static constexpr int bits(int t) { return first_bit(t + 1) - first_bit(t); }
  // A table with one more bit than the least is as large as two.
  static constexpr int first_entry(int t) {
    return (t + first_bit(t) - t * kLeastBits) << kLeastBits;
  }

  // Entry e becomes the sum of the terms i over the bits i of e. Four are made at a time, which
  // spares most of them a load.
  static BEOSKIT_INLINE void fill_table(Entry* table, Index size, const Entry* terms) {
    Entry low[2];
    low[0].set(terms[0]);
    low[1].set(terms[1]);
    Entry sum{};
    for (Index e = 0; e < size; e += 4) {
      if (e > 0) sum.set(table[e & (e - 1)] + terms[lowest_bit(e)]);
      table[e].set(sum);
      table[e + 1].set(sum + low[0]);
      sum.add(low[1]);
      table[e + 2].set(sum);
      table[e + 3].set(sum + low[0]);
    }
  }

  // The entry that group t of the bits selects. One rotation brings the group to where it counts
  // bytes; left to itself, the compiler would shift twice.
  static BEOSKIT_INLINE Entry entry(const char* const* bases, int t, Word word) {
    Word turned = std::rotr(word, static_cast<int>(first_bit(t) - lowest_bit(sizeof(Entry))));
    asm("" : "+r"(turned));
    const std::size_t offset = turned & low_bits(bits(t)) * sizeof(Entry);
    Entry found;
    BEOSKIT_UNROLL
    for (int w = 0; w < Width; ++w) {
      found.vectors[w] =
          load(reinterpret_cast<const T*>(bases[w] + offset + first_entry(t) * sizeof(Entry)));
    }
    return found;
  }

  Entry entries_[first_entry(kTablesAtOnce)];
};

}  // namespace beoskit::cpu::BEOSKIT_ISA
