// The eigen-solver's work on its basis. BLAS would do, but its bits depend on the thread count.
#pragma once

#include "common/jobs.h"
#include "cpu/buffer.h"
#include "cpu/reductions.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// target += sum over r of factors[r] rows[r], on `count` entries of rows that are `stride` apart.
template <class T>
void add_multiples(T* target, const T* rows, Index stride, const double* factors, Index row_count,
                   Index count) {
  for (Index r = 0; r < row_count; ++r) {
    const auto factor = static_cast<T>(factors[r]);
    const T* row = rows + r * stride;
    for (Index e = 0; e < count; ++e) target[e] += factor * row[e];
  }
}

// Classical Gram-Schmidt, twice. Each sweep subtracts what the last one measured.
template <class T>
void run(Team& team, const OrthogonalizeJob<T>& job) {
  const Index known = job.rows - 1;
  const Index chunks = ceil_div(job.size, kBasisChunk);
  T* vector = job.basis + known * job.size;
  const Buffer<double> partial(chunks * job.rows);
  const Buffer<double> factors(job.rows);

  const auto sweep = [&](Index subtracted, Index first_row, Index last_row) {
    team.for_ranges(job.size, kBasisChunk, job.rows * kStreamCost, [&](Index first, Index last) {
      add_multiples<T>(vector + first, job.basis + first, job.size, factors.data(), subtracted,
                       last - first);
      for (Index r = first_row; r < last_row; ++r) {
        partial[first / kBasisChunk * job.rows + r] =
            dot(job.basis + r * job.size + first, vector + first, last - first);
      }
    });
    for (Index r = first_row; r < last_row; ++r) {
      const double sum = sum_of(chunks, [&](Index c) { return partial[c * job.rows + r]; });
      job.coefficients[r] += sum;
      factors[r] = -sum;
    }
  };
  for (Index r = 0; r < job.rows; ++r) job.coefficients[r] = 0;
  sweep(0, 0, known);
  sweep(known, 0, known);
  sweep(known, known, job.rows);

  const double length = norm_from_squares(job.coefficients[known], vector, job.size);
  job.coefficients[known] = length;
  const double scale = length > DBL_MIN ? 1 / length : 0;
  team.for_ranges(job.size, kBasisChunk, kStreamCost, [=](Index first, Index last) {
    for (Index e = first; e < last; ++e) vector[e] = static_cast<T>(vector[e] * scale);
  });
}

template <class T>
void run(Team& team, const CombineJob<T>& job) {
  const Index cost = job.rows * (job.count + kStreamCost);
  team.for_ranges(job.size, kBasisChunk, cost, [&](Index first, Index last) {
    for (Index c = 0; c < job.count; ++c) {
      T* target = job.combined + c * job.size + first;
      for (Index e = 0; e < last - first; ++e) target[e] = 0;
      add_multiples(target, job.basis + first, job.size, job.coefficients + c * job.rows, job.rows,
                    last - first);
    }
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
