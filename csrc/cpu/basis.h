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
    if (factor == 0) continue;
    const T* row = rows + r * stride;
    for (Index e = 0; e < count; ++e) target[e] += factor * row[e];
  }
}

// Classical Gram-Schmidt on the last row of a basis. Each sweep subtracts what the last measured.
template <class T>
class GramSchmidt {
 public:
  GramSchmidt(Team& team, const OrthogonalizeJob<T>& job)
      : team_(team),
        job_(job),
        known_(job.rows - 1),
        chunks_(ceil_div(job.size, kBasisChunk)),
        vector_(job.basis + known_ * job.size),
        partial_(chunks_ * job.rows),
        factors_(job.rows) {
    factors_.clear();
    for (Index r = 0; r < job.rows; ++r) job.coefficients[r] = 0;
  }

  // Measures the vector along rows [first_row, last_row), of which the last may be itself.
  void sweep(Index first_row, Index last_row) {
    const Index size = job_.size;
    team_.for_ranges(size, kBasisChunk, job_.rows * kStreamCost, [&](Index first, Index last) {
      subtract(first, last);
      for (Index r = first_row; r < last_row; ++r) {
        partial_[first / kBasisChunk * job_.rows + r] =
            dot(job_.basis + r * size + first, vector_ + first, last - first);
      }
    });
    factors_.clear();
    pending_squares_ = 0;
    for (Index r = first_row; r < last_row; ++r) {
      const double sum = sum_of(chunks_, [&](Index c) { return partial_[c * job_.rows + r]; });
      if (r == known_) {
        squares_ = sum;
      } else {
        job_.coefficients[r] += sum;
        factors_[r] = -sum;
        pending_squares_ += sum * sum;
      }
    }
  }

  // Whether so little is left to subtract that its rounding cannot matter, and Pythagoras gives the
  // length of the rest.
  bool is_settled() const {
    return squares_ > 1e-280 && squares_ < 1e280 && 16 * pending_squares_ <= squares_;
  }

  void finish() const {
    const double length = norm_from_squares(squares_ - pending_squares_, vector_, job_.size);
    job_.coefficients[known_] = length;
    // A share that is below the vector's own rounding is not worth reading its row for.
    for (Index r = 0; r < known_; ++r) {
      if (fabs(factors_[r]) < Precision<T>::kRoundoff / 2 * length) factors_[r] = 0;
    }
    const double scale = length > DBL_MIN ? 1 / length : 0;
    T* vector = vector_;
    const Index cost = job_.rows * kStreamCost;
    team_.for_ranges(job_.size, kBasisChunk, cost, [=, this](Index first, Index last) {
      subtract(first, last);
      for (Index e = first; e < last; ++e) vector[e] = static_cast<T>(vector[e] * scale);
    });
  }

 private:
  void subtract(Index first, Index last) const {
    add_multiples<T>(vector_ + first, job_.basis + first, job_.size, factors_.data(), known_,
                     last - first);
  }

  Team& team_;
  OrthogonalizeJob<T> job_;
  Index known_;
  Index chunks_;
  T* vector_;
  Buffer<double> partial_;  // (chunks, rows), of the dot products
  Buffer<double> factors_;  // of the rows that the next sweep adds
  double pending_squares_ = 0;
  double squares_ = 0;  // of the vector
};

// In Lanczos's method all but rounding lies along the last two rows. With those gone, one sweep of
// the whole basis is enough. Any other vector may need two.
template <class T>
void run(Team& team, const OrthogonalizeJob<T>& job) {
  const Index known = job.rows - 1;
  GramSchmidt<T> vector(team, job);
  if (known > 0) vector.sweep(greater(known - 2, 0), known);
  vector.sweep(0, job.rows);
  if (!vector.is_settled()) vector.sweep(0, job.rows);
  if (!vector.is_settled()) vector.sweep(known, job.rows);
  vector.finish();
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
