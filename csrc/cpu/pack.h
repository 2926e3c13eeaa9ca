// Centres the data and lays it out for the kernels.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "common/jobs.h"
#include "cpu/buffer.h"
#include "cpu/packed.h"
#include "cpu/reductions.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Row s of `sums`, (slabs, d), becomes the sum of the rows of slab s.
template <class T>
void sum_slabs(Team& team, const T* rows, Index stride, Index n, Index d, double* sums) {
  team.for_ranges(n, kSlabSize, d * kStreamCost, [&](Index first, Index last) {
    double* sum = sums + first / kSlabSize * d;
    for (Index j = 0; j < d; ++j) sum[j] = 0;
    for (Index i = first; i < last; ++i) {
      for (Index j = 0; j < d; ++j) sum[j] += rows[i * stride + j];
    }
  });
}

template <class T>
void find_centre(Team& team, const Packed<T>& points) {
  const Index d = points.d;
  const Index slabs = ceil_div(points.n, kSlabSize);
  const Buffer<double> sums(slabs * d);
  sum_slabs(team, points.raw, d, points.n, d, sums.data());
  for (Index j = 0; j < d; ++j) {
    const double sum = sum_of(slabs, [&](Index slab) { return sums[slab * d + j]; });
    points.centre()[j] = static_cast<T>(sum / static_cast<double>(points.n));
  }
}

template <class T>
void pack_block(const Packed<T>& points, Index block) {
  const Index d = points.d;
  const Index first = block * kWordBits;
  const Index count = lesser(kWordBits, points.n - first);
  const T* centre = points.centre();
  double radius = 0;
  for (Index i = first; i < first + count; ++i) {
    const T* raw = points.row(i);
    T* row = points.centred(i);
    for (Index j = 0; j < d; ++j) row[j] = raw[j] - centre[j];
    row[d] = -1;
    for (Index j = d + 1; j < points.stride(); ++j) row[j] = 0;
    const double distance = norm(row, d);
    if (distance > radius) radius = distance;
  }
  points.radii()[block] = static_cast<T>(radius);

  const T* rows = points.centred(first);
  const Index stride = points.stride();
  for (Index j = 0; j < d; ++j) {
    T* line = points.panel(block) + j * kWordBits;
    for (Index i = 0; i < count; ++i) line[i] = rows[i * stride + j];
    for (Index i = count; i < kWordBits; ++i) line[i] = NAN;
  }
}

// Huge pages spare large data its page faults, and the rows of wide data a TLB miss each.
inline void ask_for_huge_pages([[maybe_unused]] std::byte* memory, [[maybe_unused]] Index bytes) {
#ifdef MADV_HUGEPAGE
  const auto address = static_cast<Index>(reinterpret_cast<std::uintptr_t>(memory));
  const Index skipped = round_up(address, kHugePageBytes) - address;
  const Index covered = (bytes - skipped) / kHugePageBytes * kHugePageBytes;
  if (covered > 0) madvise(memory + skipped, static_cast<std::size_t>(covered), MADV_HUGEPAGE);
#endif
}

template <class T>
void run(Team& team, const PackJob<T>& job) {
  const Packed<T> points{job.points};
  ask_for_huge_pages(points.packed, points.bytes());
  find_centre(team, points);
  team.for_ranges(points.blocks(), 4, 4 * kWordBits * points.d * kStreamCost,
                  [&](Index first, Index last) {
                    for (Index block = first; block < last; ++block) pack_block(points, block);
                  });
  double radius = 0;
  for (Index block = 0; block < points.blocks(); ++block) {
    radius = fmax(radius, double{points.radii()[block]});
  }
  points.extent() = {radius, norm(points.centre(), points.d)};
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
