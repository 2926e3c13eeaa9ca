// Gradient descent: one projection and one mask product a step.
#pragma once

#include "cpu/forward.h"
#include "cpu/mask_product.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class Descent {
 public:
  Descent(Team& team, const DescendJob<T>& job)
      : team_(team),
        job_(job),
        points_{job.points},
        forward_(team, points_, job.theta.template at<const T>(job.theta.data)),
        words_(points_.blocks() * job.theta.width),
        residuals_(points_.n),
        gradient_(job.theta.size()),
        squares_(job.theta.width) {}

  // Finds the mask and the residuals, and returns the loss.
  double evaluate() {
    forward_.run(mask(), [&](Index i, double output) {
      residuals_[i] = static_cast<T>(output - job_.labels[i]);
    });
    const auto square = [&](Index i) { return double{residuals_[i]} * residuals_[i]; };
    return sum_of(points_.n, square) * per_point() / 2;
  }

  // Finds the gradient, zero where frozen, and returns its norm.
  double differentiate() {
    mask_product(team_, mask(), weighted_points(points_, residuals_.data()),
                 [&](Index k, const T* sums) { differentiate_neuron(k, sums); });
    const double beta = sum_of(points_.n, [&](Index i) { return residuals_[i]; }) * per_point();
    const T d_beta = gradient().beta() = job_.trainable.beta ? static_cast<T>(beta) : 0;
    const double squares = sum_of(job_.theta.width, [&](Index k) { return squares_[k]; });
    return sqrt(squares + double{d_beta} * d_beta);
  }

  void move(const Step<T>& step) {
    const Parameters<T> theta = job_.theta;
    const Trainable trainable = job_.trainable;
    const T* slope = gradient_.data();
    forward_.update_neurons([=](Index k) {
      const Step<T> local = step;  // which the compiler then knows that no store can change
      T* w = theta.w(k);
      for (Index j = 0; j < (trainable.w ? theta.d : 0); ++j) local.move(w[j], slope);
      if (trainable.b) local.move(theta.b(k), slope);
      if (trainable.v) local.move(theta.v(k), slope);
    });
    if (trainable.beta) step.move(theta.beta(), slope);
  }

 private:
  Mask mask() const { return {words_.data(), job_.theta.width, points_.n}; }
  Parameters<T> gradient() const { return job_.theta.at(gradient_.data()); }
  double per_point() const { return job_.scale / static_cast<double>(points_.n); }

  void differentiate_neuron(Index k, const T* sums) const {
    const Index d = points_.d;
    const T* centre = points_.centre();
    const T last = sums[d];
    const auto outer = static_cast<T>(job_.theta.v(k) * per_point());
    const T w_factor = job_.trainable.w ? outer : 0;
    const double inner = dot<T>(job_.theta.w(k), sums, d) + double{forward_.offset(k)} * last;

    T* d_w = gradient().w(k);
    for (Index j = 0; j < d; ++j) d_w[j] = w_factor * uncentre(sums[j], last, centre[j]);
    const double d_b = gradient().b(k) = job_.trainable.b ? outer * last : 0;
    const double d_v = gradient().v(k) = job_.trainable.v ? static_cast<T>(inner * per_point()) : 0;
    squares_[k] = dot(d_w, d_w, d) + d_b * d_b + d_v * d_v;
  }

  Team& team_;
  DescendJob<T> job_;
  Packed<T> points_;
  Forward<T> forward_;
  Buffer<Word> words_;
  Buffer<T> residuals_;
  Buffer<T> gradient_;
  Buffer<double> squares_;
};

template <class T>
void run(Team& team, const DescendJob<T>& job) {
  Descent<T> descent(team, job);
  for (Index step = 0; step < job.steps; ++step) {
    const double loss = job.records[2 * step] = descent.evaluate();
    const double gradient_norm = job.records[2 * step + 1] = descent.differentiate();
    if (has_diverged(loss, gradient_norm)) return;
    descent.move({job, step, gradient_norm});
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
