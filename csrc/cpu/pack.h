// Centres the data and lays it out for the kernels.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "common/jobs.h"
#include "cpu/centre.h"
#include "cpu/coarse.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// Multiplying by them is very slow, and the filter's band allows for their loss. Halfspaces of data
// that is wholly so small are measured on a magnified copy, which only float32 has.
template <class T>
void flush_subnormals(T* values, Index count) {
  for (Index i = 0; sizeof(T) == sizeof(float) && i < count; ++i) {
    values[i] = std::fabs(values[i]) < FLT_MIN ? 0 : values[i];
  }
}

template <class T>
void pack_block(const Packed<T>& points, Index block) {
  const Index d = points.d;
  const Index first = block * kWordBits;
  const Index count = lesser(kWordBits, points.n - first);
  const T* centre = points.centre();
  T* radii = points.radii() + first;
  for (Index i = 0; i < count; ++i) {
    const T* raw = points.row(first + i);
    T* row = points.centred(first + i);
    std::memset(row + points.stride() - padded<T>(1), 0, kLineBytes);
    for (Index j = 0; j < d; ++j) row[j] = raw[j] - centre[j];
    row[d] = -1;
  }
  for (Index i = 0; i < kWordBits; ++i) {
    radii[i] = i < count ? static_cast<T>(norm(points.centred(first + i), d)) : 0;
  }

  T* rows = points.centred(first);
  const Index stride = points.stride();
  flush_subnormals(rows, count * stride);
  for (Index j = 0; j < d; ++j) {
    T* line = points.panel(block) + j * kWordBits;
    for (Index i = 0; i < count; ++i) line[i] = rows[i * stride + j];
    for (Index i = count; i < kWordBits; ++i) line[i] = NAN;
  }
}

// The largest of `count` numbers that is at most `limit`, or zero. `count` is whole vectors.
template <class T>
T largest_within(const T* values, Index count, T limit) {
  Vector<T> most{};
  for (Index i = 0; i < count; i += kLanes<T>) {
    const Vector<T> size = sizes<T>(load(values + i));
    const Vector<T> allowed = size <= limit ? size : Vector<T>{};
    most = allowed > most ? allowed : most;
  }
  return largest_lane<T>(most);
}

// Comes in from the outside while the points that it leaves behind are few.
template <class T>
T find_bulk_radius(const Packed<T>& points, T radius) {
  const Index count = points.blocks() * kWordBits;
  const T* radii = points.radii();
  for (T bulk = radius;;) {
    const auto limit = static_cast<T>(fmin(bulk, Precision<T>::kHuge) / kFarRatio);
    Index beyond = 0;
    for (Index i = 0; i < count; ++i) beyond += radii[i] > limit ? 1 : 0;
    if (beyond > ceil_div(points.n, kFarShare) || limit == 0) return bulk;
    bulk = largest_within(radii, count, limit);
  }
}

// Returns the furthest that rounding moves a point, squared.
template <class T>
T round_block(const Packed<T>& points, Index block) {
  using Integers = Vector<std::int32_t, kLanes<T>>;
  using Bits = Vector<std::uint32_t, kLanes<T>>;
  const auto scale = static_cast<T>(points.bulk().coarse_scale);
  const Word kept = points.present(block) & ~points.far(block);
  T is_kept[kWordBits];
  for (Index i = 0; i < kWordBits; ++i) is_kept[i] = static_cast<T>(kept >> i & 1);
  T squares[kWordBits] = {};
  const T* panel = points.panel(block);
  std::int32_t* pairs = points.coarse(block);
  for (Index j = 0; j < points.d; j += 2) {
    for (Index i = 0; i < kWordBits; i += kLanes<T>) {
      const auto rounded = [&](Index feature) {
        if (feature == points.d) return Bits{};
        const Vector<T> x = load(panel + feature * kWordBits + i);
        const Vector<T> exact = (load(is_kept + i) > 0 ? x : Vector<T>{}) * scale;
        const Vector<T> whole = nearest_integers<T>(exact);
        store(squares + i, load(squares + i) + (exact - whole) * (exact - whole));
        return Bits(__builtin_convertvector(whole, Integers));
      };
      const Bits pair = (rounded(j) & 0xFFFF) | rounded(j + 1) << 16;
      std::memcpy(pairs + j / 2 * kWordBits + i, &pair, sizeof pair);
    }
  }
  find_point_terms(pairs, points.pairs());
  return largest_within<T>(squares, kWordBits, INFINITY);
}

template <class T>
void pack_coarse(Team& team, const Packed<T>& points) {
  const Index blocks = points.blocks();
  const Index block_size = kWordBits * points.d;
  const Buffer<T> of_block(round_up(blocks, kLanes<T>));
  of_block.clear();
  const auto largest_of_blocks = [&](const auto& find) {
    team.for_ranges(blocks, 4, block_size * kStreamCost, [&](Index first, Index last) {
      for (Index block = first; block < last; ++block) of_block[block] = find(block);
    });
    return double{largest_within<T>(of_block.data(), round_up(blocks, kLanes<T>), INFINITY)};
  };

  // The bulk's radius is rounded, and if it is subnormal then by much.
  Bulk& bulk = points.bulk();
  const double radius = bulk.radius + Precision<T>::kFaint;
  const double entry = largest_of_blocks([&](Index block) {
    return largest_within(points.panel(block), block_size, static_cast<T>(1.001 * radius));
  });
  const double reach = fmax(radius / kCoarsePointNorm, entry / kCoarsePointEntry);
  bulk.coarse_scale = static_cast<T>(1 / reach);
  bulk.coarse_rounding =
      coarse_distance(largest_of_blocks([&](Index block) { return round_block(points, block); }));
  bulk.coarse_norm = 1.001 * radius * bulk.coarse_scale + bulk.coarse_rounding;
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
  flush_subnormals(points.centre(), points.d);
  team.for_ranges(points.blocks(), 4, 4 * kWordBits * points.d * kStreamCost,
                  [&](Index first, Index last) {
                    for (Index block = first; block < last; ++block) pack_block(points, block);
                  });

  const T radius = largest_within<T>(points.radii(), points.blocks() * kWordBits, INFINITY);
  const T bulk = find_bulk_radius(points, radius);
  points.extent() = {radius, norm(points.centre(), points.d)};
  points.bulk() = {bulk, 0, 0, 0};
  for (Index block = 0; block < points.blocks(); ++block) {
    Word far = 0;
    for (Index i = 0; i < kWordBits; i += kLanes<T>) {
      far |= greater_bits<T>(load(points.radii() + block * kWordBits + i), splat(bulk)) << i;
    }
    points.far(block) = far;
  }
  if (points.pairs() > 0) pack_coarse(team, points);
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
