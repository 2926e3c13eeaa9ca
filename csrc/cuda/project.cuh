// The project kernel: a block takes 128 hyperplanes against 64 points at a time, and each thread
// holds 4 by 16 of the projections in registers.
#pragma once

#include "cuda/inner_products.cuh"

namespace beoskit::cuda {

// A run of hyperplanes, ready for the project kernel.
template <class T>
struct ReadyPlanes {
  const T* directions;       // (count, d), as given
  const double* thresholds;  // (count)
  Operand<T> scaled;         // what the filter multiplies by
  const Filter<T>* filters;  // (count), or null for no offsets and no sides
  Index count;
};

// Bit 16r + i is for a thread's hyperplane r and its point i.
struct Sides {
  Word above;
  Word below;
  Word tied;
};

// The filters must allow for filter_error<T, kUsed>.
template <class T, int kUsed = kParts>
class Projection {
 public:
  LaneTile<T> z;

  // Fills z, for one tile of the hyperplanes and one block of the points.
  BEOSKIT_DEVICE Projection(const Packed<T>& points, Index block, const ReadyPlanes<T>& planes,
                            Index tile)
      : points_(points), planes_(planes), block_(block), tile_(tile) {
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const T offset =
          planes.filters != nullptr && has_plane(r) ? planes.filters[plane(r)].offset : 0;
      BEOSKIT_UNROLL
      for (int i = 0; i < kLanePoints; ++i) z[r][i] = -offset;
    }
    if (warp_row(tile) >= planes.count) return;
    add_products<kUsed>(z, planes.scaled, tile, points.operand(), block, points.d);
  }

  BEOSKIT_DEVICE Index plane(int r) const { return lane_row(tile_, r); }
  BEOSKIT_DEVICE Index point(int i) const {
    return block_ * kWordBits + lane() % 4 * kLanePoints + i;
  }
  BEOSKIT_DEVICE bool has_plane(int r) const { return plane(r) < planes_.count; }

  // Decides by z where it can and by the definition where it cannot.
  BEOSKIT_DEVICE Sides sides() const {
    const Word present_points = low_bits(greater(lesser(points_.n - point(0), kLanePoints), 0));
    Word present = 0;
    Word negative = 0;
    Word unsure = 0;
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      if (!has_plane(r)) continue;
      present |= present_points << (r * kLanePoints);
      negative |= Word{signs(z[r])} << (r * kLanePoints);
      unsure |= Word{within(z[r], planes_.filters[plane(r)].band(points_.radii()[block_]))}
                << (r * kLanePoints);
    }
    Sides found{present & ~unsure & ~negative, present & ~unsure & negative, 0};
    for (unsure &= present; unsure != 0; unsure &= unsure - 1) {
      const int bit = __ffsll(static_cast<long long>(unsure)) - 1;
      const Index k = plane(bit / kLanePoints);
      const double value =
          side_value(planes_.directions + k * points_.d, points_.row(point(bit % kLanePoints)),
                     points_.d, planes_.thresholds[k]);
      if (value > 0) found.above |= Word{1} << bit;
      if (value < 0) found.below |= Word{1} << bit;
    }
    found.tied = present & ~(found.above | found.below);
    return found;
  }

  // Writes some bits of each hyperplane k to row first + k of the mask.
  BEOSKIT_DEVICE void store(Word bits, const Mask& mask, Index first = 0) const {
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      if (!has_plane(r)) continue;
      auto* quarters = reinterpret_cast<std::uint16_t*>(mask.block(block_) + first + plane(r));
      quarters[lane() % 4] = static_cast<std::uint16_t>(bits >> (r * kLanePoints));
    }
  }

 private:
  static BEOSKIT_DEVICE unsigned signs(const T (&row)[kLanePoints]) {
    unsigned bits = 0;
    BEOSKIT_UNROLL
    for (int i = kLanePoints - 1; i >= 0; --i) bits = __funnelshift_l(top_bits(row[i]), bits, 1);
    return bits;
  }

  static BEOSKIT_DEVICE unsigned top_bits(float value) { return __float_as_uint(value); }
  static BEOSKIT_DEVICE unsigned top_bits(double value) { return __double2hiint(value); }

  // Where a band is finite no sum overflows, so there is no NaN for `fmin` to hide.
  static BEOSKIT_DEVICE unsigned within(const T (&row)[kLanePoints], T band) {
    T least = fabs(row[0]);
    BEOSKIT_UNROLL
    for (int i = 1; i < kLanePoints; ++i) least = fmin(least, fabs(row[i]));
    if (least > band) return 0;
    unsigned bits = 0;
    BEOSKIT_UNROLL
    for (int i = 0; i < kLanePoints; ++i) bits |= fabs(row[i]) > band ? 0 : 1U << i;
    return bits;
  }

  const Packed<T>& points_;
  const ReadyPlanes<T>& planes_;
  Index block_;
  Index tile_;
};

}  // namespace beoskit::cuda
