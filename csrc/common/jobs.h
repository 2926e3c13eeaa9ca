// Everything a backend can be asked to do. A backend is one function that runs an AnyJob.
//
// Notation: x~ = [x, -1], w~ = [w, b], and M[k, i] = 1 where w_k . x_i > b_k.
#pragma once

#include <variant>

#include "common/term_sizes.h"
#include "common/views.h"

namespace beoskit {

// Fills points.packed from points.raw.
template <class T>
struct PackJob {
  Points<T> points;
};

// The network's outputs and, unless mask.words is null, M.
template <class T>
struct ProjectJob {
  Points<T> points;
  Parameters<const T> theta;
  double* outputs;  // (n)
  Mask mask;        // (width, n)
  // A step of training may find the mask first, as DescendJob does, and then keep such a screen.
  bool is_step = false;
  std::byte* screen = nullptr;
};

// sums[k] = sum over i of mask[k, i] weights[i] x~_i.
template <class T>
struct MaskProductJob {
  Points<T> points;
  Mask mask;         // (rows, n)
  const T* weights;  // (n)
  T* sums;           // (rows, d + 1)
};

// The points come in groups of one size, such as the patches of an image. sums[k, :, g] is the
// mean over group g's points i of M[k, i] x~_i. Only w and b of theta are used.
template <class T>
struct GroupSumsJob {
  Points<T> points;
  Parameters<const T> theta;
  Index groups;  // which divides n
  T* sums;       // (width, d + 1, groups)

  BEOSKIT_SHARED Index group_size() const { return points.n / groups; }
  BEOSKIT_SHARED T& sum(Index k, Index j, Index g) const {
    return sums[(k * (points.d + 1) + j) * groups + g];
  }
  // The bits of a block of the mask that stand for points of a group.
  BEOSKIT_SHARED Word members(Index g, Index block) const {
    const Index first = g * group_size() - block * kWordBits;
    return low_bits(first + group_size()) & ~low_bits(greater(first, 0));
  }
};

// The mean over i of slopes[i] times the gradient of f(x_i).
template <class T>
struct GradientJob {
  Points<T> points;
  Parameters<const T> theta;
  Mask mask;        // M
  const T* slopes;  // (n)
  Parameters<T> gradient;
};

struct TransposeJob {
  Mask source;
  Mask target;
};

// Fills the masks and the coupling that a HessianJob takes, for the residuals r = f(x) - labels.
template <class T>
struct CurvatureJob {
  Points<T> points;
  Parameters<const T> theta;
  const T* labels;  // (n)
  Mask by_neuron;
  Mask by_point;
  T* coupling;
  TermSizes* sizes;
};

// products[j] = scale * H vectors[j], for the Hessian H of the half mean squared error.
//
// For a vector (dw~, dv, dbeta):
//   A_k = v_k dw~_k + dv_k w~_k      s_i = x~_i . (M^T A)_i + dbeta      S = M (s x~) / n
//   w~ part: v_k S_k + dv_k G_k      v part: w~_k . S_k + dw~_k . G_k      beta part: mean s
template <class T>
struct HessianJob {
  Points<T> points;
  Parameters<const T> theta;
  Mask by_neuron;     // M
  Mask by_point;      // M transposed
  const T* coupling;  // G = M (r x~) / n, (width, d + 1)
  const T* vectors;   // (count, theta.size())
  T* products;        // (count, theta.size())
  Index count;
  double scale;
};

struct Trainable {
  bool w;
  bool b;
  bool v;
  bool beta;
};

// How a gradient becomes a step: torch.nn.utils.clip_grad_norm_, then torch.optim.SGD.
struct StepRule {
  double clip;  // the longest gradient allowed; may be infinite
  double momentum;
  double weight_decay;
  bool nesterov;
};

// Step s records the loss and the gradient's norm, then moves theta by rates[s]. Once either
// number is not finite theta stays as it is, and later records may be left unwritten.
template <class T>
struct DescendJob {
  Points<T> points;
  const T* labels;  // (n)
  Parameters<T> theta;
  T* velocity;  // (theta.size()), used only with momentum
  Trainable trainable;
  StepRule rule;
  const double* rates;  // (steps)
  double* records;      // (steps, 2)
  Index steps;
  double scale;  // the loss, as a multiple of the half mean squared error
  // The CPU's cache for these points and this width, or null. No result depends on it.
  std::byte* screen;
};

// Both open sides of the hyperplanes u . x = t, with `levels` thresholds for each direction. They
// ascend, and where one repeats only its first results are right. Side 0 is the upper and side 1
// the lower. Values refer to u / |u|, or to u itself where it is zero.
template <class T>
struct HalfspaceJob {
  Points<T> points;
  const T* directions;       // (count, d)
  const double* thresholds;  // (count, levels)
  Index count;
  Index levels;
  T* g;                  // (count, levels)
  std::int64_t* counts;  // (count, levels, 2), or null along with margins and side_g
  T* margins;            // (count, levels, 2)
  T* side_g;             // (count, levels, 2)
  T* means;              // (count, levels, 2, d), or null
};

// Makes the last row a unit vector orthogonal to the others, which are orthonormal, and writes
// the coefficients of the old last row in the new basis.
template <class T>
struct OrthogonalizeJob {
  T* basis;  // (rows, size)
  Index rows;
  Index size;
  double* coefficients;  // (rows)
};

// combined = coefficients @ basis.
template <class T>
struct CombineJob {
  const T* basis;  // (rows, size)
  Index rows;
  Index size;
  const double* coefficients;  // (count, rows)
  T* combined;                 // (count, size)
  Index count;
};

// Steps of Lanczos's method. Each multiplies the last row so far, and orthogonalizes the product as
// the next. Step s writes rows + s + 1 coefficients, and leaves the rest of its row as it is.
template <class T>
struct LanczosJob {
  HessianJob<T> hessian;  // without its vectors
  T* basis;               // (rows + steps, theta.size())
  Index rows;
  Index steps;
  double* coefficients;  // (steps, rows + steps)

  HessianJob<T> product(Index step) const {
    HessianJob<T> job = hessian;
    job.products = basis + (rows + step) * job.theta.size();
    job.vectors = job.products - job.theta.size();
    job.count = 1;
    return job;
  }

  OrthogonalizeJob<T> orthogonalization(Index step) const {
    return {basis, rows + step + 1, hessian.theta.size(), coefficients + step * (rows + steps)};
  }
};

template <template <class> class... Jobs>
using InBothPrecisions = std::variant<TransposeJob, Jobs<float>..., Jobs<double>...>;

using AnyJob = InBothPrecisions<PackJob, ProjectJob, MaskProductJob, GroupSumsJob, GradientJob,
                                CurvatureJob, HessianJob, DescendJob, HalfspaceJob,
                                OrthogonalizeJob, CombineJob, LanczosJob>;

}  // namespace beoskit
