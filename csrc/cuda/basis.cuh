// The eigen-solver's work on its basis.
#pragma once

#include "cuda/threads.cuh"

namespace beoskit::cuda {

template <class T>
struct Sweep {
  OrthogonalizeJob<T> job;
  Index blocks;  // that change the last row
  Index splits;
  double* parts;    // (known, splits), of each row's dot product with the last
  double* largest;  // (blocks), of the sizes of the last row's entries
  double* squares;  // (blocks), in units of those, so that no square leaves double's range

  BEOSKIT_SHARED Index known() const { return job.rows - 1; }
  BEOSKIT_DEVICE T* row(Index r) const { return job.basis + r * job.size; }

  // A whole warp finds row r's dot product.
  BEOSKIT_DEVICE double total(Index r) const {
    double sum = 0;
    for (Index split = lane(); split < splits; split += kWarpSize) sum += parts[r * splits + split];
    return warp_sum(sum);
  }

  // A whole block measures its own entries of the last row.
  BEOSKIT_DEVICE void measure_share() const {
    const T* last = row(known());
    double unit = DBL_MIN;
    for (Index e = thread_item(); e < job.size; e += blocks * kThreads)
      unit = fmax(unit, fabs(double{last[e]}));
    unit = block_max(unit);
    const double scale = 1 / unit;
    double sum = 0;
    for (Index e = thread_item(); e < job.size; e += blocks * kThreads)
      sum += (last[e] * scale) * (last[e] * scale);
    sum = block_sum(sum);
    if (thread() > 0) return;
    squares[blockIdx.x] = sum;
    largest[blockIdx.x] = unit;
  }

  // A whole block finds it from those shares.
  BEOSKIT_DEVICE double length() const {
    const double unit = block_largest(largest, blocks);
    const double scale = 1 / unit;
    double sum = 0;
    for (Index block = thread(); block < blocks; block += kThreads) {
      const double share = largest[block] * scale;
      sum += squares[block] * share * share;
    }
    return unit * sqrt(block_sum(sum));
  }
};

template <class T>
BEOSKIT_KERNEL void measure_rows(Sweep<T> sweep) {
  const Index r = blockIdx.x / sweep.splits;
  const Index split = blockIdx.x % sweep.splits;
  double sum = 0;
  for (Index e = split * kThreads + thread(); e < sweep.job.size; e += sweep.splits * kThreads) {
    sum += double{sweep.row(r)[e]} * sweep.row(sweep.known())[e];
  }
  sum = block_sum(sum);
  if (thread() == 0) sweep.parts[blockIdx.x] = sum;
}

// Entry e of factors @ rows.
template <class T>
BEOSKIT_DEVICE double combination(const double* factors, const T* rows, Index count, Index size,
                                  Index e) {
  double sum = 0;
  for (Index r = 0; r < count; ++r) sum += factors[r] * rows[r * size + e];
  return sum;
}

// Here and in `normalize`, every block adds up the same parts for itself, which saves a launch.
template <class T>
BEOSKIT_KERNEL void subtract_rows(Sweep<T> sweep, bool is_first, bool is_last) {
  BEOSKIT_BLOCK_MEMORY(factors, double[kRowsAtOnce]);
  const Index size = sweep.job.size;
  for (Index first = 0; first < sweep.known(); first += kRowsAtOnce) {
    const Index count = lesser(kRowsAtOnce, sweep.known() - first);
    __syncthreads();
    for (Index r = first + warp(); r < first + count; r += kWarps) {
      const double factor = sweep.total(r);
      if (lane() > 0) continue;
      factors[r - first] = factor;
      if (blockIdx.x == 0)
        sweep.job.coefficients[r] = factor + (is_first ? 0 : sweep.job.coefficients[r]);
    }
    __syncthreads();
    for (Index e = thread_item(); e < size; e += sweep.blocks * kThreads) {
      T& entry = sweep.row(sweep.known())[e];
      entry = static_cast<T>(entry - combination(factors, sweep.row(first), count, size, e));
    }
  }
  if (is_last) sweep.measure_share();
}

template <class T>
BEOSKIT_KERNEL void normalize(Sweep<T> sweep) {
  const double length = sweep.length();
  if (thread_item() == 0) sweep.job.coefficients[sweep.known()] = length;
  for (Index e = thread_item(); e < sweep.job.size; e += sweep.blocks * kThreads) {
    T& entry = sweep.row(sweep.known())[e];
    entry = static_cast<T>(length > DBL_MIN ? entry / length : 0);
  }
}

// Classical Gram-Schmidt, twice.
template <class T>
void run(Stream& stream, const OrthogonalizeJob<T>& job) {
  const Index blocks = lesser(blocks_of_threads(job.size), 4 * kWantedBlocks);
  const Index splits = ceil_div(blocks, 4);
  auto* parts = stream.scratch<double>(job.rows * splits);
  auto* largest = stream.scratch<double>(blocks);
  const Sweep<T> sweep{job, blocks, splits, parts, largest, stream.scratch<double>(blocks)};
  const int passes = sweep.known() > 0 ? 2 : 1;
  for (int pass = 0; pass < passes; ++pass) {
    stream.launch(measure_rows<T>, sweep.known() * splits, sweep);
    stream.launch(subtract_rows<T>, blocks, sweep, pass == 0, pass == passes - 1);
  }
  stream.launch(normalize<T>, blocks, sweep);
}

template <class T>
BEOSKIT_KERNEL void combine_rows(CombineJob<T> job) {
  const Index c = thread_item() / job.size;
  if (c >= job.count) return;
  job.combined[thread_item()] = static_cast<T>(combination(
      job.coefficients + c * job.rows, job.basis, job.rows, job.size, thread_item() % job.size));
}

template <class T>
void run(Stream& stream, const CombineJob<T>& job) {
  stream.launch(combine_rows<T>, blocks_of_threads(job.count * job.size), job);
}

}  // namespace beoskit::cuda
