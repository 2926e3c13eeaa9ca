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

// A warp finds `side_value` in another order, and returns it if the order cannot matter to its
// sign, or else zero. Products of floats are exact in double, and either sum errs by under d
// roundoffs of the terms' sizes.
template <class T>
BEOSKIT_DEVICE double sure_side_value(const T* u, const T* x, Index d, double t) {
  double sum = 0;
  double sizes = 0;
  BEOSKIT_UNROLL_BY_FOUR
  for (Index j = lane(); j < d; j += kWarpSize) {
    const double term = double{u[j]} * x[j];
    sum += term;
    sizes += fabs(term);
  }
  const double value = warp_sum(sum) - t;
  return fabs(value) > 2 * static_cast<double>(d) * DBL_EPSILON * warp_sum(sizes) ? value : 0;
}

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
    for (unsure &= present; lanes_with(unsure != 0) != 0; unsure &= unsure - 1) {
      const int bit = __ffsll(static_cast<long long>(unsure)) - 1;
      const double value = recheck(unsure != 0, plane(bit / kLanePoints), point(bit % kLanePoints));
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
  // For the lanes that ask, a number with the sign of the definition. A lane on its own keeps the
  // warp waiting for a long chain of additions, so a few questions are first put to the whole warp.
  BEOSKIT_DEVICE double recheck(bool asks, Index k, Index i) const {
    const Index d = points_.d;
    double value = 0;
    unsigned askers = lanes_with(asks);
    if (kOnTensorCores<T> && __popc(askers) * kFeaturesForAsker <= d) {
      for (; askers != 0; askers &= askers - 1) {
        const int asker = __ffs(static_cast<int>(askers)) - 1;
        const Index asked = from_lane(k, asker);
        const double sure =
            sure_side_value(planes_.directions + asked * d, points_.row(from_lane(i, asker)), d,
                            planes_.thresholds[asked]);
        if (lane() == asker) value = sure;
      }
    }
    if (!asks || value != 0) return value;
    return side_value(planes_.directions + k * d, points_.row(i), d, planes_.thresholds[k]);
  }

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
