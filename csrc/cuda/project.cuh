// The project kernel: a block takes 64 points against 128 hyperplanes, and each thread holds 8 by 8
// of the projections in registers.
//
// It runs on plain cores, because the filter's error band rests on IEEE rounding, which tensor
// cores do not promise.
#pragma once

#include "cuda/packed.h"
#include "cuda/threads.cuh"

namespace beoskit::cuda {

constexpr int kRun = 8;
constexpr int kPointRuns = kWordBits / kRun;
constexpr int kPlaneRuns = kThreads / kPointRuns;
constexpr int kTilePlanes = kPlaneRuns * kRun;

// A term of the filter's sum is rounded once in each fused multiply-add, and twice if not fused.
template <class T>
BEOSKIT_SHARED double filter_error(Index d) {
  return expm1(static_cast<double>(d + 1) * Precision<T>::kRoundoff);
}

// Neighbouring lanes share their points, so that reads of shared memory meet no bank conflict.
BEOSKIT_DEVICE int point_run() { return lane() / 4; }
BEOSKIT_DEVICE int plane_run() { return warp() * 4 + lane() % 4; }

// Byte p has a bit for each of a thread's points, for its hyperplane p.
struct Sides {
  Word above;
  Word below;
};

template <class T>
class Projection {
 public:
  T z[kRun][kRun];  // by hyperplane, then by point

  // The tile of point block `block` and of the hyperplanes from `first` on, of `count` in all.
  BEOSKIT_DEVICE Projection(const Packed<T>& points, Index block, Index first, Index count)
      : points_(points), block_(block), first_(first), count_(count) {}

  BEOSKIT_DEVICE Index plane(int p) const { return first_ + plane_run() * kRun + p; }
  BEOSKIT_DEVICE Index point(int i) const { return block_ * kWordBits + point_run() * kRun + i; }
  BEOSKIT_DEVICE bool has_plane(int p) const { return plane(p) < count_; }

  // Fills z. Null filters have no offsets.
  BEOSKIT_DEVICE void evaluate(const T* scaled, const Filter<T>* filters) {
    BEOSKIT_BLOCK_MEMORY(xs, Run[kFeatures][kPointRuns]);
    BEOSKIT_BLOCK_MEMORY(us, PlaneRow[kFeatures]);
    BEOSKIT_UNROLL
    for (int p = 0; p < kRun; ++p) {
      const T offset = filters != nullptr && has_plane(p) ? filters[plane(p)].offset : 0;
      BEOSKIT_UNROLL
      for (int i = 0; i < kRun; ++i) z[p][i] = -offset;
    }
    for (Index start = 0; start < points_.d; start += kFeatures) {
      const auto features = static_cast<int>(lesser(kFeatures, points_.d - start));
      __syncthreads();
      stage_points(xs, start, features);
      stage_planes(us, scaled, start, features);
      __syncthreads();
      for (int j = 0; j < features; ++j) add_feature(xs[j][point_run()], us[j].runs[plane_run()]);
    }
  }

  // Decides by z where it can and by the definition where it cannot.
  BEOSKIT_DEVICE Sides sides(const Planes<T>& planes) const {
    const T radius = points_.radii()[block_];
    const Word present_points = low_bits(greater(lesser(points_.n - point(0), kRun), 0));
    Word present = 0;
    Sides found{};
    BEOSKIT_UNROLL
    for (int p = 0; p < kRun; ++p) {
      if (!has_plane(p)) continue;
      present |= present_points << (p * kRun);
      const T band = planes.filters[plane(p)].band(radius);
      BEOSKIT_UNROLL
      for (int i = 0; i < kRun; ++i) {
        if (z[p][i] > band) found.above |= Word{1} << (p * kRun + i);
        if (z[p][i] < -band) found.below |= Word{1} << (p * kRun + i);
      }
    }
    for (Word unsure = present & ~(found.above | found.below); unsure != 0; unsure &= unsure - 1) {
      const int bit = __ffsll(static_cast<long long>(unsure)) - 1;
      const Index k = plane(bit / kRun);
      const double value =
          side_value(planes.directions + k * points_.d, points_.row(point(bit % kRun)), points_.d,
                     planes.thresholds[k]);
      if (value > 0) found.above |= Word{1} << bit;
      if (value < 0) found.below |= Word{1} << bit;
    }
    return {found.above & present, found.below & present};
  }

  // Writes one side of each hyperplane k to row k * spacing + shift of the mask.
  BEOSKIT_DEVICE void store(Word side, const Mask& mask, int spacing = 1, int shift = 0) const {
    BEOSKIT_UNROLL
    for (int p = 0; p < kRun; ++p) {
      if (!has_plane(p)) continue;
      auto* bytes =
          reinterpret_cast<std::uint8_t*>(mask.block(block_) + plane(p) * spacing + shift);
      bytes[point_run()] = static_cast<std::uint8_t>(side >> (p * kRun));
    }
  }

 private:
  static constexpr int kFeatures = kFeatureBytes / sizeof(T);

  struct alignas(16) Run {
    T at[kRun];
  };
  struct PlaneRow {
    Run runs[kPlaneRuns];
    char to_the_next_banks[16];
  };

  BEOSKIT_DEVICE void stage_points(Run (*xs)[kPointRuns], Index start, int features) const {
    const int run = thread() % kPointRuns;
    for (int j = thread() / kPointRuns; j < features; j += kThreads / kPointRuns) {
      xs[j][run] =
          reinterpret_cast<const Run*>(points_.column(start + j))[block_ * kPointRuns + run];
    }
  }

  BEOSKIT_DEVICE void stage_planes(PlaneRow* us, const T* scaled, Index start, int features) const {
    for (int k = thread() / kRun; k < kTilePlanes; k += kThreads / kRun) {
      // Past the last hyperplane it is repeated, and nothing reads the result.
      const T* row = scaled + lesser(first_ + k, count_ - 1) * points_.d + start;
      BEOSKIT_UNROLL
      for (int pass = 0; pass < kFeatures / kRun; ++pass) {
        const int j = pass * kRun + thread() % kRun;
        if (j < features) us[j].runs[k / kRun].at[k % kRun] = row[j];
      }
    }
  }

  BEOSKIT_DEVICE void add_feature(Run x, Run u) {
    BEOSKIT_UNROLL
    for (int p = 0; p < kRun; ++p) {
      BEOSKIT_UNROLL
      for (int i = 0; i < kRun; ++i) z[p][i] += u.at[p] * x.at[i];
    }
  }

  const Packed<T>& points_;
  Index block_;
  Index first_;
  Index count_;
};

}  // namespace beoskit::cuda
