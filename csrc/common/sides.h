// Which side of a hyperplane a point is on.
//
// `side_value` is the definition. Kernels evaluate a cheaper filter on centred data, and fall back
// on the definition where the filter's value lies inside its error band.
#pragma once

#include <cfloat>
#include <cmath>

#include "common/views.h"

namespace beoskit {

template <class T>
struct Precision;

template <>
struct Precision<float> {
  static constexpr double kRoundoff = FLT_EPSILON / 2;
  static constexpr double kTiny = FLT_MIN;
  static constexpr double kHuge = FLT_MAX;
  // Below this a number is so near underflow that ordinary factors take it there.
  static constexpr double kFaint = 0x1p-100;
};

template <>
struct Precision<double> {
  static constexpr double kRoundoff = DBL_EPSILON / 2;
  static constexpr double kTiny = DBL_MIN;
  static constexpr double kHuge = DBL_MAX;
  static constexpr double kFaint = 0x1p-970;
};

template <class T>
BEOSKIT_SHARED double side_value(const T* u, const T* x, Index d, double t) {
  double sum = 0;
  for (Index j = 0; j < d; ++j) sum = fma(double{u[j]}, double{x[j]}, sum);
  return sum - t;
}

// The Euclidean norm of `a`, given its sum of squares, which may have left double's range.
template <class T>
BEOSKIT_SHARED double norm_from_squares(double squares, const T* a, Index d) {
  if (squares > 1e-280 && squares < 1e280) return sqrt(squares);
  const double scale = squares < 1 ? 0x1p600 : 0x1p-600;
  double sum = 0;
  for (Index j = 0; j < d; ++j) sum += (a[j] * scale) * (a[j] * scale);
  return sqrt(sum) / scale;
}

// t - u . centre as if in twice double's precision: far from the origin the terms cancel.
BEOSKIT_SHARED double compensated_offset(const double* u, const double* centre, Index d, double t) {
  double sum = t;
  double error = 0;
  for (Index j = 0; j < d; ++j) {
    const double term = fma(-u[j], centre[j], 0.0);  // an fma cannot be contracted into the sum
    const double next = sum + term;
    const double added = next - sum;
    error += fma(-u[j], centre[j], -term) + (sum - (next - added)) + (term - added);
    sum = next;
  }
  return sum + error;
}

// Where the data lies: within `radius` of a centre that is `centre_norm` from the origin.
struct Extent {
  double radius;
  double centre_norm;
};

// The filter of the hyperplane u . x = t is scale * u . (x - centre) - offset.
template <class T>
struct Filter {
  T offset;
  T slope;
  T base;

  // Beyond this the filter has the sign of `side_value`, for points within `radius` of the centre.
  BEOSKIT_SHARED T band(T radius) const { return slope * radius + base; }
};

struct Hyperplane {
  double norm;    // |u|
  double t;       // the threshold
  double offset;  // t - u . centre
  double scale;
};

// The coordinate scale * u . (x - centre) along a direction u.
struct Axis {
  double norm;      // |u|
  double scale;     // 1 / |u|, or 1 where u is zero
  double origin;    // u . centre
  double rounding;  // by which `origin` is too large

  template <class T>
  BEOSKIT_SHARED static Axis of(const T* u, const T* centre, Index d, double norm, double origin) {
    Axis axis{norm, norm > 0 ? 1 / norm : 1, origin, 0};
    if constexpr (sizeof(T) == sizeof(double)) {
      axis.rounding = compensated_offset(u, centre, d, origin);
    }
    return axis;
  }

  BEOSKIT_SHARED Hyperplane plane(double t) const {
    return {norm, t, t - origin + rounding, scale};
  }
  BEOSKIT_SHARED double position(double t) const { return plane(t).offset * scale; }
};

// `relative_error` bounds the rounding of the filter's own sum, as a share of the sum of its
// terms' sizes. The other errors are added here: rounding the centred data, the scaled direction,
// the offset and the band to T; the error of `side_value` and of the offset; and underflow.
template <class T>
BEOSKIT_SHARED Filter<T> make_filter(const Hyperplane& plane, const Extent& extent, Index d,
                                     double relative_error) {
  const double terms = static_cast<double>(d + 4);
  const double norm = plane.norm * plane.scale;
  const double offset = plane.offset * plane.scale;
  const double error = 1.01 * (relative_error + 6 * Precision<T>::kRoundoff);
  const double central_size = norm * extent.centre_norm + fabs(plane.t) * plane.scale;
  const double raw_size = central_size + norm * extent.radius;
  // The ones keep both products normal: Intel processors are very slow on subnormal numbers.
  // A tensor core may flush each of the several parts and products that make up one term.
  const double flushed = 16 * Precision<T>::kTiny;
  const double underflow = flushed * (1 + norm) + DBL_MIN * (1 + plane.scale);
  const double base = error * fabs(offset) + terms * (2 * DBL_EPSILON * central_size + underflow);
  // All that grows with the radius is here, so that an outlier widens no band but its own.
  const double slope = error * norm + terms * (2 * DBL_EPSILON * norm + flushed);

  // Near overflow the filter decides nothing. The headroom lets kernels add up its values.
  const double limit = Precision<T>::kHuge / 65536;
  const bool in_range =
      norm * extent.radius + fabs(offset) < limit && raw_size / plane.scale < DBL_MAX / 2;
  return {static_cast<T>(offset), static_cast<T>(slope),
          static_cast<T>(in_range ? base : HUGE_VAL)};
}

// The filter of a neuron, which only has to find the upper side. An all-zero neuron would tie
// with every point and send each to the slow definition, so it is moved off them.
template <class T>
BEOSKIT_SHARED Filter<T> make_neuron_filter(double norm, double bias, double offset,
                                            const Extent& extent, Index d, double relative_error) {
  if (norm == 0 && bias == 0) return {1, 0, 0};
  return make_filter<T>({norm, bias, offset, 1}, extent, d, relative_error);
}

}  // namespace beoskit
