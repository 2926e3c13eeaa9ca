// Sums of float32 points over one side of each hyperplane, exactly, on integer tensor cores.
//
// Each column of [x - centre, -1] is rounded once to a whole number of its own quantum, and cut
// into four signed bytes. The sums have no further error, so the lower side is the total less the
// upper and the ties, however few points it has. A quantum is under 2^-27 of the data's radius,
// where the accuracy of g allows each point 10^-6 of it.
#pragma once

#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

constexpr int kExactStrips = 3;

// For a column whose values are within `reach` of zero.
BEOSKIT_DEVICE double quantum_for(double reach) {
  return reach > 0 ? ldexp(1.0, ilogb(reach) - 29) : 1;
}

// The limbs are (blocks, strips, kLimbs, lanes) Fragments. Byte b of a lane's register r is for
// point 32 (t / 2) + 4 (t % 2) + r + 8b, so four of the mask's entries are one shift and one AND.
BEOSKIT_DEVICE Fragment* limbs_of(const Packed<float>& points, Index block, Index strip) {
  return reinterpret_cast<Fragment*>(points.limbs()) +
         (block * points.strips() + strip) * kLimbs * kWarpSize;
}

// A whole warp stores its points' values in column j, which are zero past the last of either.
BEOSKIT_DEVICE void put_limbs(const Packed<float>& points, Index i, Index j, double value) {
  const double whole = j <= points.d ? rint(value / points.quanta()[j]) : 0;
  const Index point = i % kWordBits;
  const Index owner = j % kStripColumns * 4 + point / 32 * 2 + point % 8 / 4;
  auto rest = static_cast<int>(whole);
  for (Index limb = 0; limb < kLimbs; ++limb) {
    Fragment* fragment =
        limbs_of(points, i / kWordBits, j / kStripColumns) + limb * kWarpSize + owner;
    const int digit = ((rest + 128) & 255) - 128;
    reinterpret_cast<std::int8_t*>(fragment)[point % 4 * 4 + point % 32 / 8] =
        static_cast<std::int8_t>(digit);
    rest = (rest - digit) / 256;
  }
  if (j > points.d) return;
  const auto sum = static_cast<Index>(warp_sum(whole));
  if (lane() == 0) atomicAdd(reinterpret_cast<unsigned long long*>(points.totals() + j), sum);
}

// The first half of the mask's rows are upper sides, and the second half ties.
struct ExactSides {
  Packed<float> points;
  Mask mask;
  const unsigned* has_ties;  // (count)
  Index split_words;
  Sums<Index> sums;

  BEOSKIT_SHARED Index count() const { return mask.rows / 2; }
  BEOSKIT_SHARED Index column_tiles() const { return ceil_div(points.strips(), kExactStrips); }
  BEOSKIT_SHARED Index tiles() const { return column_tiles() * ceil_div(count(), kTileRows); }

  BEOSKIT_DEVICE double at(Index h, int s, Index j) const {
    Index sum = sums.at(h, j);
    if (s == 1) sum = points.totals()[j] - sum - (has_ties[h] != 0 ? sums.at(count() + h, j) : 0);
    return static_cast<double>(sum) * points.quanta()[j];
  }
};

using LimbSums = int[kExactStrips][kLimbs][2][4];

BEOSKIT_DEVICE void add_word(LimbSums& sums, const Word (&words)[kLaneRows], const Fragment* limbs,
                             int count) {
  std::uint32_t ones[2][2][4];  // by half of the rows, and step
  BEOSKIT_UNROLL
  for (int r = 0; r < kLaneRows; ++r) {
    const auto bits =
        static_cast<std::uint32_t>(words[r] >> (lane() % 4 / 2 * 32 + lane() % 2 * 4));
    BEOSKIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      keep_in_register(ones[r / 2][k / 2][k % 2 * 2 + r % 2] = bits >> k & 0x01010101);
    }
  }
  BEOSKIT_UNROLL
  for (int s = 0; s < kExactStrips; ++s) {
    if (s >= count) continue;
    BEOSKIT_UNROLL
    for (int limb = 0; limb < kLimbs; ++limb) {
      const Fragment terms = limbs[(s * kLimbs + limb) * kWarpSize + lane()];
      BEOSKIT_UNROLL
      for (int k = 0; k < 4; ++k)
        mma(sums[s][limb][k % 2], ones[k % 2][k / 2], terms.halves[k / 2]);
    }
  }
}

// A block takes 128 rows of one half, a tile of columns and a split. Most have no ties to add.
static BEOSKIT_TILE_KERNEL(2) void sum_exactly(ExactSides sides) {
  const Index count = sides.count();
  const Index first_strip = blockIdx.x % sides.column_tiles() * kExactStrips;
  const Index row_tile = blockIdx.x % sides.tiles() / sides.column_tiles();
  const Index split = blockIdx.x / sides.tiles() / 2;
  const Index first_row = blockIdx.x / sides.tiles() % 2 * count;
  if (warp_row(row_tile) >= count) return;
  if (first_row > 0 &&
      warp_sum(sides.has_ties[lesser(warp_row(row_tile) + lane(), count - 1)]) == 0) {
    return;
  }

  const auto strips = static_cast<int>(lesser(kExactStrips, sides.points.strips() - first_strip));
  const Index last_word = lesser((split + 1) * sides.split_words, sides.mask.blocks());
  LimbSums sums = {};
  const Mask half{sides.mask.words + first_row, sides.mask.rows, sides.mask.inner};
  for_words(half, count, row_tile, split * sides.split_words, last_word,
            [&](const auto& words, Index index) {
              add_word(sums, words, limbs_of(sides.points, index, first_strip), strips);
            });

  BEOSKIT_UNROLL
  for (int e = 0; e < 8 * kExactStrips; ++e) {
    const Index row = lane_row(row_tile, e % 8 / 2);
    const Index column = (first_strip + e / 8) * kStripColumns + lane() % 4 * 2 + e % 2;
    Index sum = 0;
    BEOSKIT_UNROLL
    for (int limb = kLimbs - 1; limb >= 0; --limb)
      sum = 256 * sum + sums[e / 8][limb][e % 8 / 4][e % 4];
    if (row >= count || column >= sides.sums.columns) continue;
    sides.sums.data[(split * sides.mask.rows + first_row + row) * sides.sums.columns + column] =
        sum;
  }
}

}  // namespace beoskit::cuda
