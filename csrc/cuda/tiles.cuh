// How a warp holds a tile of results, and how a float is cut up for the tensor cores.
//
// With g = lane / 4 and t = lane % 4, a lane has the warp's rows g + 8r, for r < 4, at the columns
// 2t and 2t + 1 of each strip of 8 columns. That is how two `mma`s of 16 rows leave them.
#pragma once

#include "cuda/packed.h"
#include "cuda/threads.cuh"

namespace beoskit::cuda {

constexpr int kLaneRows = 4;
constexpr int kTileRows = kWarps * kWarpSize;

// The first row of this warp, and row r of this lane, in a block's tile of rows.
BEOSKIT_DEVICE Index warp_row(Index tile) { return tile * kTileRows + warp() * kWarpSize; }
BEOSKIT_DEVICE Index lane_row(Index tile, int r) { return warp_row(tile) + lane() / 4 + 8 * r; }

// What a lane loads at once: its operands b of two `mma`s.
struct alignas(16) Fragment {
  std::uint32_t halves[2][2];
};

// A warp's fragments lie side by side, so that each of its loads is one run of memory.
template <class AnyFragment, int kCount>
BEOSKIT_DEVICE void load_fragments(AnyFragment (&loaded)[kCount], const void* first) {
  BEOSKIT_UNROLL
  for (int k = 0; k < kCount; ++k)
    loaded[k] = static_cast<const AnyFragment*>(first)[k * kWarpSize + lane()];
}

// Takes the nearest bfloat16 off `value`, and returns its bits. Three leave nothing of a float.
BEOSKIT_DEVICE std::uint16_t take_part(float& value) {
  const std::uint32_t half_unit = fabsf(value) < 0x1.FFp127F ? 0x8000 : 0;  // never up to infinity
  const std::uint32_t bits = (__float_as_uint(value) + half_unit) & 0xFFFF0000;
  value -= __uint_as_float(bits);
  return static_cast<std::uint16_t>(bits >> 16);
}

}  // namespace beoskit::cuda
