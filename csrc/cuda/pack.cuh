// Centres the data and lays it out for the kernels.
#pragma once

#include "cuda/fixed_point.cuh"
#include "cuda/inner_products.cuh"

namespace beoskit::cuda {

// For each column and each of `parts` runs of rows: their sum, and how far they get from row 0.
struct ColumnParts {
  Index parts;
  double* sums;
  double* reaches;
};

// A warp takes 32 columns over every `parts`-th row.
template <class T>
BEOSKIT_KERNEL void measure_columns(Packed<T> points, ColumnParts found) {
  const Index part = warp_item() % found.parts;
  const Index j = warp_item() / found.parts * kWarpSize + lane();
  if (j >= points.d) return;
  double sum = 0;
  double reach = 0;
  BEOSKIT_UNROLL_BY_FOUR
  for (Index i = part; i < points.n; i += found.parts) {
    const double value = points.row(i)[j];
    sum += value;
    reach = fmax(reach, fabs(value - points.row(0)[j]));
  }
  found.sums[j * found.parts + part] = sum;
  found.reaches[j * found.parts + part] = reach;
}

template <class T>
BEOSKIT_KERNEL void find_centre(Packed<T> points, ColumnParts found) {
  const Index j = blockIdx.x;
  const double sum = block_total(found.sums + j * found.parts, found.parts);
  if (thread() == 0) points.centre()[j] = static_cast<T>(sum / static_cast<double>(points.n));
  if constexpr (kOnTensorCores<T>) {
    const double reach = block_largest(found.reaches + j * found.parts, found.parts);
    if (thread() > 0) return;
    points.quanta()[j] = quantum_for(reach + fabs(double{points.centre()[j]} - points.row(0)[j]));
    points.totals()[j] = 0;
    if (j > 0) return;
    points.quanta()[points.d] = 1;
    points.totals()[points.d] = 0;
  }
}

// Stores entry j of a point's [x - centre, -1] in every layout that has room for it.
template <class T>
BEOSKIT_DEVICE void put_entry(const Packed<T>& points, Index i, Index j, double value) {
  if (j <= points.d) points.column(j)[i] = static_cast<T>(value);
  if constexpr (kOnTensorCores<T>) {
    if (j < Operand<T>::width(points.d))
      put_in_point(points.operand(), i, j, j < points.d ? static_cast<T>(value) : 0);
    if (j < points.strips() * kStripColumns) put_limbs(points, i, j, value);
  }
}

template <class T>
BEOSKIT_KERNEL void pack_block(Packed<T> points) {
  BEOSKIT_BLOCK_MEMORY(tile, double[kWordBits][kWarpSize + 1]);
  BEOSKIT_BLOCK_MEMORY(distances, double[kThreads]);
  static_assert(kThreads == 2 * kWordBits && kWarpSize % kChunk == 0);
  const Index first = blockIdx.x * kWordBits;
  const Index count = lesser(kWordBits, points.n - first);
  const Index point = thread() % kWordBits;
  double distance = 0;
  for (Index start = 0; start <= points.d; start += kWarpSize) {
    const Index own = start + lane();
    for (Index i = warp(); i < kWordBits; i += kWarps) {
      double value = i < count && own == points.d ? -1 : 0;
      if (i < count && own < points.d)
        value = double{points.row(first + i)[own]} - points.centre()[own];
      tile[i][lane()] = value;
    }
    __syncthreads();
    for (Index j = thread() / kWordBits; j < kWarpSize; j += 2) {
      put_entry(points, first + point, start + j, tile[point][j]);
      // Squares could leave double's range.
      if (start + j < points.d) distance = hypot(distance, double{static_cast<T>(tile[point][j])});
    }
    __syncthreads();
  }
  distances[thread()] = distance;
  __syncthreads();
  const double radius = block_max(hypot(distances[point], distances[point + kWordBits]));
  if (thread() == 0) points.radii()[blockIdx.x] = static_cast<T>(radius);
}

template <class T>
BEOSKIT_KERNEL void find_extent(Packed<T> points) {
  const double radius = block_largest(points.radii(), points.blocks());
  const double centre_norm = warp_norm(points.centre(), points.d);
  if (thread() == 0) points.extent() = {radius, centre_norm};
}

template <class T>
void run(Stream& stream, const PackJob<T>& job) {
  const Packed<T> points{job.points};
  const Index strips = ceil_div(points.d, kWarpSize);
  const Index parts = lesser(points.blocks(), ceil_div(8 * kWantedBlocks * kWarps, strips));
  const ColumnParts found{parts, stream.scratch<double>(points.d * parts),
                          stream.scratch<double>(points.d * parts)};
  stream.launch(measure_columns<T>, blocks_of_warps(strips * parts), points, found);
  stream.launch(find_centre<T>, points.d, points, found);
  stream.launch(pack_block<T>, points.blocks(), points);
  stream.launch(find_extent<T>, 1, points);
}

}  // namespace beoskit::cuda
