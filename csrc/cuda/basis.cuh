// The eigen-solver's work on its basis.
#pragma once

#include "cuda/threads.cuh"

namespace beoskit::cuda {

template <class T>
struct Sweep {
  OrthogonalizeJob<T> job;
  Index splits;
  double* parts;    // (rows, splits), of each row's dot product with the last
  double* factors;  // (rows): those dot products

  BEOSKIT_SHARED Index known() const { return job.rows - 1; }
  BEOSKIT_DEVICE T* row(Index r) const { return job.basis + r * job.size; }
};

template <class T>
BEOSKIT_KERNEL void measure_rows(Sweep<T> sweep, Index first_row) {
  const Index r = first_row + blockIdx.x / sweep.splits;
  const Index split = blockIdx.x % sweep.splits;
  double sum = 0;
  for (Index e = split * kThreads + thread(); e < sweep.job.size; e += sweep.splits * kThreads) {
    sum += double{sweep.row(r)[e]} * sweep.row(sweep.known())[e];
  }
  sum = block_sum(sum);
  if (thread() == 0) sweep.parts[r * sweep.splits + split] = sum;
}

template <class T>
BEOSKIT_KERNEL void total_factors(Sweep<T> sweep, bool is_first) {
  const Index r = blockIdx.x;
  const double factor = block_total(sweep.parts + r * sweep.splits, sweep.splits);
  if (thread() > 0) return;
  sweep.factors[r] = factor;
  sweep.job.coefficients[r] = is_first ? factor : sweep.job.coefficients[r] + factor;
}

// Entry e of factors @ rows.
template <class T>
BEOSKIT_DEVICE double combination(const double* factors, const T* rows, Index count, Index size,
                                  Index e) {
  double sum = 0;
  for (Index r = 0; r < count; ++r) sum += factors[r] * rows[r * size + e];
  return sum;
}

template <class T>
BEOSKIT_KERNEL void subtract_rows(Sweep<T> sweep) {
  const Index e = thread_item();
  if (e >= sweep.job.size) return;
  T& entry = sweep.row(sweep.known())[e];
  entry = static_cast<T>(
      entry - combination(sweep.factors, sweep.row(0), sweep.known(), sweep.job.size, e));
}

template <class T>
BEOSKIT_KERNEL void total_length(Sweep<T> sweep) {
  const Index r = sweep.known();
  const double squares = block_total(sweep.parts + r * sweep.splits, sweep.splits);
  if (thread() == 0)
    sweep.job.coefficients[r] = norm_from_squares(squares, sweep.row(r), sweep.job.size);
}

template <class T>
BEOSKIT_KERNEL void normalize(Sweep<T> sweep) {
  if (thread_item() >= sweep.job.size) return;
  const double length = sweep.job.coefficients[sweep.known()];
  T& entry = sweep.row(sweep.known())[thread_item()];
  entry = static_cast<T>(length > DBL_MIN ? entry / length : 0);
}

// Classical Gram-Schmidt, twice.
template <class T>
void run(Stream& stream, const OrthogonalizeJob<T>& job) {
  const Index blocks = blocks_of_threads(job.size);
  const Index splits = lesser(ceil_div(blocks, 8), kWantedBlocks);
  const Sweep<T> sweep{job, splits, stream.scratch<double>(job.rows * splits),
                       stream.scratch<double>(job.rows)};
  for (int pass = 0; pass < 2 && sweep.known() > 0; ++pass) {
    stream.launch(measure_rows<T>, sweep.known() * splits, sweep, Index{0});
    stream.launch(total_factors<T>, sweep.known(), sweep, pass == 0);
    stream.launch(subtract_rows<T>, blocks, sweep);
  }
  stream.launch(measure_rows<T>, splits, sweep, sweep.known());
  stream.launch(total_length<T>, 1, sweep);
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
