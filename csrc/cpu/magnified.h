// Halfspaces of float32 data so small that it is nearly subnormal, and slow to multiply.
#pragma once

#include "cpu/pack.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// A power of two changes no side, since float32 products are far from double's limits. The
// magnified means are still too small to show beside the 1 in g, so every result is in proportion.
constexpr double kMagnification = 0x1p60;

inline bool needs_magnifying(const HalfspaceJob<float>& job) {
  const auto [radius, centre_norm] = Packed<float>{job.points}.extent();
  if (radius == 0 || !(radius + centre_norm < Precision<float>::kFaint)) return false;
  for (Index q = 0; q < job.count; ++q) {
    // Beyond this a magnified margin could overflow.
    const double most = kMagnification * norm(job.directions + q * job.points.d, job.points.d);
    for (Index j = 0; j < job.levels; ++j) {
      if (!(fabs(job.thresholds[q * job.levels + j]) <= most)) return false;
    }
  }
  return true;
}

template <class T>
BEOSKIT_NOINLINE void multiply_entries(const T* from, Index count, double factor, T* to) {
  for (Index i = 0; to != nullptr && i < count; ++i) to[i] = static_cast<T>(from[i] * factor);
}

// Calls measure(job) for a magnified copy of the data, and shrinks the results.
template <class Measure>
void measure_magnified(Team& team, HalfspaceJob<float> job, const Measure& measure) {
  const Index d = job.points.d;
  const Index results = job.count * job.levels;
  const Buffer<float> raw(job.points.n * d);
  const Buffer<std::byte> packed(Packed<float>{job.points}.bytes());
  const Buffer<double> thresholds(results);
  multiply_entries(job.points.raw, job.points.n * d, kMagnification, raw.data());
  multiply_entries(job.thresholds, results, kMagnification, thresholds.data());
  job.points = {raw.data(), packed.data(), job.points.n, d};
  job.thresholds = thresholds.data();
  run(team, PackJob<float>{job.points});
  measure(job);
  multiply_entries(job.g, results, 1 / kMagnification, job.g);
  multiply_entries(job.margins, 2 * results, 1 / kMagnification, job.margins);
  multiply_entries(job.side_g, 2 * results, 1 / kMagnification, job.side_g);
  multiply_entries(job.means, 2 * results * d, 1 / kMagnification, job.means);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
