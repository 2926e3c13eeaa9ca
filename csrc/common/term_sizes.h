// How large the terms of a Hessian are, from which the host judges its rounding.
#pragma once

#include <cmath>

#include "common/views.h"

namespace beoskit {

// The first three are sums over the neurons that a typical point activates. z is the root of the
// sum of the mean squares of the terms of w . (x - centre) - offset.
struct NeuronSizes {
  double v_squares;
  double z_squares;
  double products;  // |v z|
  double weight;    // the largest |w_k|, |offset_k| or |v_k|

  // Of one neuron, which is active at this rate. `spread` is the part of z^2 that w gives.
  static BEOSKIT_SHARED NeuronSizes of(double rate, double v, double spread, double offset,
                                       double w_norm) {
    const double z_square = spread + offset * offset;
    const double weight = fmax(w_norm, fmax(fabs(offset), fabs(v)));
    return {rate * v * v, rate * z_square, rate * fabs(v) * sqrt(z_square), weight};
  }

  BEOSKIT_SHARED void add(const NeuronSizes& other) {
    v_squares += other.v_squares;
    z_squares += other.z_squares;
    products += other.products;
    weight = fmax(weight, other.weight);
  }
};

struct TermSizes {
  NeuronSizes neurons;
  double radius;    // the root mean square of |x|, were the centre the mean
  double residual;  // that of r

  // `spread` is the mean square of |x - centre|.
  static BEOSKIT_SHARED TermSizes of(const NeuronSizes& neurons, double spread, double centre_norm,
                                     double square_residual) {
    return {neurons, sqrt(spread + centre_norm * centre_norm), sqrt(square_residual)};
  }
};

}  // namespace beoskit
