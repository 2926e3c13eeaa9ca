// Gradient descent: a forward pass and one mask product a step.
#pragma once

#include <optional>

#include "cpu/forward.h"
#include "cpu/gradient.h"
#include "cpu/mask_forward.h"

namespace beoskit::cpu::BEOSKIT_ISA {

template <class T>
class Descent {
 public:
  Descent(Team& team, const DescendJob<T>& job)
      : team_(team),
        job_(job),
        points_{job.points},
        neurons_(points_, theta()),
        words_(points_.blocks() * job.theta.width),
        residuals_(points_.n),
        sums_(job.theta.width * points_.stride()),
        gradient_(job.theta.size()),
        squares_(job.theta.width) {
    if (finds_mask_first(points_.n, points_.d, job.theta.width)) {
      by_mask_.emplace(points_, ScreenMemory{job.screen, points_.n, points_.d, job.theta.width});
    }
    for_neurons(team_, job_.theta, [&](Index first, Index last) { read_neurons(first, last); });
  }

  // Finds the mask and the residuals, and returns the loss.
  double evaluate() {
    const auto take = [&](Index i, double output) {
      residuals_[i] = static_cast<T>(output + job_.theta.beta() - job_.labels[i]);
    };
    if (by_mask_) {
      by_mask_->run(team_, neurons_, mask(), take);
    } else {
      forward(team_, points_, neurons_, mask(), take);
    }
    const auto square = [&](Index i) { return double{residuals_[i]} * residuals_[i]; };
    return sum_of(points_.n, square) * per_point() / 2;
  }

  // Finds the gradient, zero where frozen, and returns its norm.
  double differentiate() {
    sum_points(team_, mask(), points_, residuals_.data(), sums_.data());
    for_each_neuron(team_, job_.theta, [&](Index k) { differentiate_neuron(k); });
    const double beta = sum_of(points_.n, [&](Index i) { return residuals_[i]; }) * per_point();
    const T d_beta = gradient().beta() = job_.trainable.beta ? static_cast<T>(beta) : 0;
    const double squares = sum_of(job_.theta.width, [&](Index k) { return squares_[k]; });
    return sqrt(squares + double{d_beta} * d_beta);
  }

  void move(const Step<T>& step, bool is_last) {
    const Parameters<T> theta = job_.theta;
    const Trainable trainable = job_.trainable;
    for_neurons(team_, theta, [&](Index first, Index last) {
      if (trainable.w) move_run(step, theta.w(first), (last - first) * theta.d);
      if (trainable.b) move_run(step, &theta.b(first), last - first);
      if (trainable.v) move_run(step, &theta.v(first), last - first);
      if (!is_last) read_neurons(first, last);
    });
    if (trainable.beta) move_run(step, &theta.beta(), 1);
  }

  void finish() const {
    if (by_mask_) by_mask_->keep_screen();
  }

 private:
  Mask mask() const { return {words_.data(), job_.theta.width, points_.n}; }
  Parameters<const T> theta() const { return job_.theta.template at<const T>(job_.theta.data); }
  Parameters<T> gradient() const { return job_.theta.at(gradient_.data()); }
  double per_point() const { return job_.scale / static_cast<double>(points_.n); }

  BEOSKIT_NOINLINE void move_run(const Step<T>& shared, const T* parameters, Index count) const {
    const Step<T> step = shared;  // which the compiler then knows that no store can change
    const T* slope = gradient_.data();
    const Index first = parameters - job_.theta.data;
    for (Index j = first; j < first + count; ++j) step.move_entry(j, slope);
  }

  void read_neurons(Index first, Index last) const {
    neurons_.read(first, last);
    if (by_mask_) by_mask_->follow(neurons_, first, last);
  }

  void differentiate_neuron(Index k) const {
    find_neuron_gradient(points_, theta(), k, &sums_[k * points_.stride()], neurons_.offset(k),
                         per_point(), job_.trainable, gradient());
    const T* d_w = gradient().w(k);
    const double d_b = gradient().b(k);
    const double d_v = gradient().v(k);
    squares_[k] = dot(d_w, d_w, points_.d) + d_b * d_b + d_v * d_v;
  }

  Team& team_;
  DescendJob<T> job_;
  Packed<T> points_;
  Neurons<T> neurons_;
  std::optional<MaskForward<T>> by_mask_;
  Buffer<Word> words_;
  Buffer<T> residuals_;
  Buffer<T> sums_;  // of each neuron's points, times their residuals
  Buffer<T> gradient_;
  Buffer<double> squares_;
};

template <class T>
void run(Team& team, const DescendJob<T>& job) {
  if (job.steps == 0) return;
  Descent<T> descent(team, job);
  for (Index step = 0; step < job.steps; ++step) {
    const double loss = job.records[2 * step] = descent.evaluate();
    const double gradient_norm = job.records[2 * step + 1] = descent.differentiate();
    if (has_diverged(loss, gradient_norm)) break;
    descent.move({job, step, gradient_norm}, step + 1 == job.steps);
  }
  descent.finish();
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
