// Exact products P . Q of hyperplanes and a block of points, which are both in 16-bit integers.
//
// Where multiplications are the limit, Winograd's inner product halves them. With a and b for the
// two halves of the features, P . Q = (Pa + Qb) . (Pb + Qa) - Pa . Pb - Qa . Qb. The last two are
// the cross terms, which are found once for each hyperplane and each point.
#pragma once

#include "cpu/planes.h"

namespace beoskit::cpu::BEOSKIT_ISA {

using Products = Vector<std::int32_t>;

struct IntegerRows {
  std::int16_t* rows;  // P, padded with zeros, and its cross term
  Index stride;

  std::int16_t* row(Index k) const { return rows + k * stride; }
};

BEOSKIT_INLINE void find_plane_term(std::int16_t* row, Index pairs, Index stride) {
  const Index half = pairs / 2 * 2;
  std::int32_t term = 0;
  for (Index j = 0; j < half; ++j) term += row[j] * row[half + j];
  std::memcpy(row + stride - 2, &term, sizeof term);
}

// Fills the last row of a block's panel with the negated cross terms.
inline void find_point_terms(std::int32_t* panel, Index pairs) {
  const Index half = pairs / 2;
  for (Index i = 0; i < kWordBits; i += kLanes<std::int32_t>) {
    PairSums sum{};
    for (Index j = 0; j < half; ++j) {
      add_pair_products<false>(sum, load(panel + j * kWordBits + i),
                               load(panel + (half + j) * kWordBits + i));
    }
    store(panel + pairs * kWordBits + i, Pairs(-sum));
  }
}

template <bool Vnni, class List, class Take>
BEOSKIT_NOINLINE void multiply_plainly(const std::int32_t* panel, Index pairs, IntegerRows planes,
                                       List list, Take take) {
  constexpr Index kWidth = kLanes<std::int32_t>;
  for_each_group(list, [&]<int Count>(const Index(&group)[Count]) BEOSKIT_INLINE_LAMBDA {
    for (Index strip = 0; strip < kWordBits; strip += kStrip * kWidth) {
      PairSums z[Count][kStrip] = {};
      Index j = 0;
      do {
        Pairs x[kStrip];
        BEOSKIT_UNROLL
        for (int s = 0; s < kStrip; ++s) x[s] = load(panel + j * kWordBits + strip + s * kWidth);
        BEOSKIT_UNROLL
        for (int p = 0; p < Count; ++p) {
          const Pairs pair = splat_pair(planes.row(group[p]) + 2 * j);
          BEOSKIT_UNROLL
          for (int s = 0; s < kStrip; ++s) add_pair_products<Vnni>(z[p][s], x[s], pair);
        }
      } while (++j < pairs);
      BEOSKIT_UNROLL
      for (int p = 0; p < Count; ++p) take(group[p], strip, z[p]);
    }
  });
}

// One hyperplane at a time, so that each addition takes its points straight from memory.
template <class List, class Take>
BEOSKIT_NOINLINE void multiply_by_halves(const std::int32_t* panel, Index pairs, IntegerRows planes,
                                         List list, Take take) {
  constexpr Index kWidth = kLanes<std::int32_t>;
  constexpr int kVectors = 8;
  const Index half = pairs / 2;
  for (Index m = 0; m < list.count; ++m) {
    const std::int16_t* row = planes.row(list[m]);
    const auto plane_term = PairSums(splat_pair(row + planes.stride - 2));
    for (Index strip = 0; strip < kWordBits; strip += kVectors * kWidth) {
      const auto line = [&](Index j) { return in_register(panel + j * kWordBits + strip); };
      PairSums z[kVectors];
      const std::int32_t* point_terms = line(pairs);
      BEOSKIT_UNROLL
      for (int s = 0; s < kVectors; ++s)
        z[s] = PairSums(load(point_terms + s * kWidth)) - plane_term;
      Index j = 0;
      do {
        const Pairs p_a = splat_pair(row + 2 * j);
        const Pairs p_b = splat_pair(row + 2 * (half + j));
        const std::int32_t* q_a = line(j);
        const std::int32_t* q_b = line(half + j);
        BEOSKIT_UNROLL
        for (int s = 0; s < kVectors; ++s) {
          add_pair_products<false>(z[s], add_pairs(p_a, load(q_b + s * kWidth)),
                                   add_pairs(p_b, load(q_a + s * kWidth)));
        }
      } while (++j < half);
      if (pairs % 2 != 0) {
        const Pairs last = splat_pair(row + 2 * (pairs - 1));
        const std::int32_t* points = line(pairs - 1);
        BEOSKIT_UNROLL
        for (int s = 0; s < kVectors; ++s)
          add_pair_products<false>(z[s], last, load(points + s * kWidth));
      }
      take(list[m], strip, z);
    }
  }
}

// Calls take(k, lane, products) with P . Q for hyperplane k and a strip of points from `lane` on.
template <class List, class Take>
void multiply_integers(const std::int32_t* panel, Index pairs, IntegerRows planes, List list,
                       Take take) {
  if constexpr (kVectorBytes == 64) {
    if (has_vnni()) return multiply_plainly<true>(panel, pairs, planes, list, take);
  } else {
    if (takes_winograd()) return multiply_by_halves(panel, pairs, planes, list, take);
  }
  multiply_plainly<false>(panel, pairs, planes, list, take);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
