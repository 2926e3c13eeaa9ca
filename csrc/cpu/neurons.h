// A network's neurons as hyperplanes.
#pragma once

#include "common/jobs.h"
#include "cpu/project.h"
#include "cpu/reductions.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// The bias that goes with weights w on centred data.
template <class T>
BEOSKIT_INLINE double centred_bias(const Packed<T>& points, const T* w, T b) {
  return b - dot(w, points.centre(), points.d);
}

// The network is the sum over k of weights[k] relu(rows[k] . [x - centre, -1]), plus beta.
template <class T>
class Neurons {
 public:
  Neurons(const Packed<T>& points, Parameters<const T> theta)
      : points_(points),
        theta_(theta),
        error_(filter_error<T>(points.d)),
        biases_(theta.width),
        offsets_(theta.width),
        lengths_(theta.width),
        rows_(theta.width * points.stride()),
        filters_(theta.width),
        weights_(theta.width) {}

  // Reads these neurons of theta. Each loop is short, so that the processor overlaps the neurons.
  BEOSKIT_NOINLINE void read(Index first, Index last) const {
    const Index d = points_.d;
    for (Index k = first; k < last; ++k) {
      lengths_[k] = norm(theta_.w(k), d);
      offsets_[k] = centred_bias(points_, theta_.w(k), theta_.b(k));
    }
    for (Index k = first; k < last; ++k) make_plane(k);
  }

  Planes<T> planes(Index first, Index last) const {
    const Planes<T> all{theta_.w(0), biases_.data(), rows_.data(), filters_.data(), theta_.width};
    return all.part(points_, first, last);
  }
  Index width() const { return theta_.width; }
  const T* weights() const { return weights_.data(); }
  double offset(Index k) const { return offsets_[k]; }
  double length(Index k) const { return lengths_[k]; }

 private:
  static constexpr double kMagnified = 0x1p40 / Precision<T>::kRoundoff;

  BEOSKIT_INLINE void make_plane(Index k) const {
    const Index d = points_.d;
    const T* w = theta_.w(k);
    const double length = lengths_[k];
    const double bias = biases_[k] = theta_.b(k);
    const double offset = offsets_[k];
    // Weights that have decayed nearly to nothing are magnified, out of the slow subnormal range.
    const bool is_faint = length < 0x1p10 * Precision<T>::kFaint && fabs(offset) < 0x1p30;
    const double scale = is_faint ? kMagnified : 1;
    const Filter<T> filter = filters_[k] =
        is_faint && (length > 0 || bias != 0)
            ? make_filter<T>({length, bias, offset, scale}, points_.extent(), d, error_)
            : make_neuron_filter<T>(length, bias, offset, points_.extent(), d, error_);
    T* row = rows_.data() + k * points_.stride();
    fill_plane_row(points_, w, scale, row);
    row[d] = filter.offset;

    const double v = theta_.v(k);
    const double reach = fabs(v) * (length * (1 + points_.extent().radius) + fabs(offset));
    weights_[k] =
        reach < 0x1p10 * Precision<T>::kTiny ? 0 : static_cast<T>(is_faint ? v / kMagnified : v);
    lengths_[k] = length * scale;
  }

  Packed<T> points_;
  Parameters<const T> theta_;
  double error_;
  Buffer<double> biases_;
  Buffer<double> offsets_;  // the centred biases
  Buffer<double> lengths_;  // of the rows' directions
  Buffer<T> rows_;
  Buffer<Filter<T>> filters_;
  Buffer<T> weights_;
};

// Calls body(first, last) on runs of neurons that the cache can hold, from any thread. Each
// thread has one task: helping another with its neurons would cost more in cache misses than it
// saves.
template <class T, class Body>
void for_neurons(Team& team, Parameters<T> theta, const Body& body) {
  const Index share = round_up(ceil_div(theta.width, team.threads()), kNeuronRun);
  team.for_ranges(theta.width, greater(share, kNeuronTask), (theta.d + 32) * kStreamCost,
                  [&](Index first, Index last) {
                    for (; first < last; first += kNeuronRun) {
                      body(first, lesser(first + kNeuronRun, last));
                    }
                  });
}

template <class T, class Body>
void for_each_neuron(Team& team, Parameters<T> theta, const Body& body) {
  for_neurons(team, theta, [&](Index first, Index last) {
    for (Index k = first; k < last; ++k) body(k);
  });
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
