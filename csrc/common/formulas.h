// Per-element formulas that the backends share.
#pragma once

#include <cmath>

#include "common/jobs.h"
#include "common/sides.h"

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

// One step of a DescendJob, for any of its parameters.
//
// A velocity or a decaying weight that has become faint is set to zero. It would otherwise shrink
// into the subnormal numbers and stay there, and Intel processors are very slow on those.
template <class T>
class Step {
 public:
  BEOSKIT_SHARED Step(const DescendJob<T>& job, Index step, double gradient_norm)
      : theta_(job.theta.data),
        velocity_(job.velocity),
        rate_(static_cast<T>(job.rates[step])),
        clipped_(static_cast<T>(gradient_norm > job.rule.clip ? job.rule.clip / gradient_norm : 1)),
        momentum_(static_cast<T>(job.rule.momentum)),
        decay_(static_cast<T>(job.rule.weight_decay)),
        least_weight_(job.rule.weight_decay > 0 ? kFaint : 0),
        nesterov_(job.rule.nesterov) {}

  // `gradient` is laid out like theta, of which `parameter` is an entry.
  BEOSKIT_SHARED void move(T& parameter, const T* gradient) const {
    move_entry(&parameter - theta_, gradient);
  }

  BEOSKIT_SHARED void move_entry(Index index, const T* gradient) const {
    const T parameter = theta_[index];
    T slope = clipped_ * gradient[index] + decay_ * parameter;
    if (momentum_ != 0) {
      const T velocity = velocity_[index] =
          unless_below(kFaint, momentum_ * velocity_[index] + slope);
      slope = nesterov_ ? slope + momentum_ * velocity : velocity;
    }
    theta_[index] = unless_below(least_weight_, parameter - rate_ * slope);
  }

 private:
  static constexpr auto kFaint = static_cast<T>(Precision<T>::kFaint);

  BEOSKIT_SHARED static T unless_below(T least, T value) {
    return std::fabs(value) < least ? 0 : value;
  }

  T* theta_;
  T* velocity_;
  T rate_;
  T clipped_;
  T momentum_;
  T decay_;
  T least_weight_;
  bool nesterov_;
};

BEOSKIT_SHARED bool has_diverged(double loss, double gradient_norm) {
  return !(loss < HUGE_VAL && gradient_norm < HUGE_VAL);
}

// What is summed over the points on one side of a hyperplane.
struct Side {
  Index count;
  double distance;     // to the hyperplane
  double mean_square;  // |mean of the points|^2, not a sum
};

// Side s of a threshold, from the sum of its points' positions along the direction and the
// threshold's own position. The mean is left to the caller.
BEOSKIT_SHARED Side side_beyond(int s, Index count, double positions, double threshold) {
  const double excess = positions - static_cast<double>(count) * threshold;
  const double distance = s == 0 ? excess : -excess;
  return {count, count > 0 && distance > 0 ? distance : 0, 0};
}

// `q` counts through every level of every direction.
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
  job.g[q] = static_cast<T>(g[0] < g[1] ? g[0] : g[1]);
}

}  // namespace beoskit
