// Per-element formulas that the backends share.
#pragma once

#include <cmath>

#include "common/jobs.h"

namespace beoskit {

// Kahan's compensated sum, whose error does not grow with the number of terms.
template <class T>
BEOSKIT_SHARED void add_compensated(T& sum, T& excess, T term) {
  const T corrected = term - excess;
  const T next = sum + corrected;
  excess = (next - sum) - corrected;
  sum = next;
}

// Entry j of sum_i a_i x_i, from the same sum over the rows [x_i - centre, -1].
template <class T>
BEOSKIT_SHARED T uncentre(T centred_sum, T last_sum, T centre) {
  return centred_sum - centre * last_sum;
}

// The factor on the gradient in one step: torch.nn.utils.clip_grad_norm_ without its 1e-6.
BEOSKIT_SHARED double clipped_rate(double rate, double gradient_norm, double clip) {
  return gradient_norm > clip ? rate * (clip / gradient_norm) : rate;
}

BEOSKIT_SHARED bool has_diverged(double loss, double gradient_norm) {
  return !(loss < HUGE_VAL && gradient_norm < HUGE_VAL);
}

// What is summed over the points on one side of a hyperplane.
struct Side {
  Index count;
  double distance;     // to the hyperplane
  double mean_square;  // |mean of the points|^2, not a sum
};

template <class T>
BEOSKIT_SHARED void store_halfspace(const HalfspaceJob<T>& job, Index q, const Side (&sides)[2]) {
  const auto n = static_cast<double>(job.points.n);
  double g[2];
  for (int s = 0; s < 2; ++s) {
    const double mass = static_cast<double>(sides[s].count) / n;
    const double margin = sides[s].distance / n;
    g[s] = sides[s].count == 0 ? 0 : mass * margin * sqrt(1 + sides[s].mean_square);
    if (job.counts == nullptr) continue;
    job.counts[2 * q + s] = sides[s].count;
    job.margins[2 * q + s] = static_cast<T>(margin);
    job.side_g[2 * q + s] = static_cast<T>(g[s]);
  }
  job.g[q] = static_cast<T>(fmin(g[0], g[1]));
}

}  // namespace beoskit
