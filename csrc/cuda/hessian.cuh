// Hessian-vector products, a batch at a time, in centred coordinates. HessianJob has the formulas.
#pragma once

#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

template <class T>
BEOSKIT_DEVICE Parameters<const T> vector_of(const HessianJob<T>& job, Index member) {
  return job.theta.at(job.vectors + member * job.theta.size());
}

// The rows of A.
template <class T>
struct Tangents {
  HessianJob<T> job;
  T* biases;  // (batch, width): the last column, as it goes with centred data

  struct Row {
    const T* w;
    const T* d_w;
    T v;
    T d_v;
    T bias;
    Index d;
    T weight;

    BEOSKIT_DEVICE T at(Index j) const {
      const T entry = v * d_w[j] + d_v * w[j];  // b follows w, so even at d this can be read
      return j < d ? entry : bias;
    }
  };

  BEOSKIT_DEVICE Row row(Index member, Index k) const {
    const Parameters<const T> theta = job.theta;
    const Parameters<const T> vector = vector_of(job, member);
    return {
        theta.w(k), vector.w(k), theta.v(k), vector.v(k), biases[member * theta.width + k], theta.d,
        1};
  }
};

template <class T>
BEOSKIT_KERNEL void centre_biases(Tangents<T> tangents) {
  const Parameters<const T> theta = tangents.job.theta;
  const Index member = warp_item() / theta.width;
  const Index k = warp_item() % theta.width;
  if (member >= tangents.job.count) return;
  const Parameters<const T> vector = vector_of(tangents.job, member);
  const T* centre = Packed<T>{tangents.job.points}.centre();
  const double v = theta.v(k);
  const double d_v = vector.v(k);
  double sum = lane() == 0 ? v * vector.b(k) + d_v * theta.b(k) : 0;
  BEOSKIT_UNROLL_BY_FOUR
  for (Index j = lane(); j < theta.d; j += kWarpSize)
    sum -= (v * vector.w(k)[j] + d_v * theta.w(k)[j]) * centre[j];
  sum = warp_sum(sum);
  if (lane() == 0) tangents.biases[warp_item()] = static_cast<T>(sum);
}

// Takes M^T A, keeps only each row's dot product with its point, and gives the rows s x~.
template <class T>
struct Changes {
  HessianJob<T> job;
  Index column_tiles;
  Index parts;   // the product's, times column_tiles
  double* dots;  // (batch, parts, n)

  BEOSKIT_DEVICE void take(const RowShare<T>& share) const {
    const Packed<T> points{job.points};
    T own = 0;
    BEOSKIT_UNROLL
    for (int e = 0; e < RowShare<T>::kSize; ++e) {
      // Past the last column the sums are zero, and past the last row they are dropped.
      const T* column = points.column(lesser(share.column(e), points.d));
      own += share.values[e] * column[lesser(share.row, points.n - 1)];
    }
    const double dot = warp_sum(own, 4);
    if (share.row >= points.n || lane() % 4 > 0) return;
    dots[(share.part * column_tiles + share.column_tile) * points.n + share.row] = dot;
  }

  BEOSKIT_DEVICE PointRow<T> row(Index member, Index i) const {
    double change = vector_of(job, member).beta();
    BEOSKIT_UNROLL_BY_FOUR
    for (Index part = 0; part < parts; ++part)
      change += dots[(member * parts + part) * job.points.n + i];
    return {{job.points}, i, static_cast<T>(change)};
  }
};

// `terms` are weighted by s, and `sums` are n S.
template <class T>
BEOSKIT_KERNEL void finish_products(HessianJob<T> job, Terms<T> terms, Sums<T> sums) {
  const Packed<T> points{job.points};
  const Index d = job.theta.d;
  const Index member = warp_item() / job.theta.width;
  const Index k = warp_item() % job.theta.width;
  if (member >= job.count) return;
  const Parameters<const T> vector = vector_of(job, member);
  const Parameters<T> product = job.theta.at(job.products + member * job.theta.size());
  const T* coupling = job.coupling + k * (d + 1);
  const double per_point = job.scale / static_cast<double>(points.n);
  const double v = job.theta.v(k) * per_point;
  const double d_v = vector.v(k) * job.scale;
  const double last = sums.at(k, d, member);

  double v_part = 0;
  for (Index j = lane(); j < d; j += kWarpSize) {
    const double sum = sums.at(k, j, member);
    const double uncentred = uncentre<double>(sum, last, points.centre()[j]);
    product.w(k)[j] = static_cast<T>(v * uncentred + d_v * coupling[j]);
    v_part += per_point * job.theta.w(k)[j] * uncentred + job.scale * vector.w(k)[j] * coupling[j];
  }
  v_part =
      warp_sum(v_part) + per_point * job.theta.b(k) * last + job.scale * vector.b(k) * coupling[d];
  if (lane() == 0) {
    product.b(k) = static_cast<T>(v * last + d_v * coupling[d]);
    product.v(k) = static_cast<T>(v_part);
  }
  if (k > 0) return;
  double total = 0;
  for (Index part = lane(); part < terms.parts(); part += kWarpSize) {
    total += terms.weight_parts[2 * member * terms.parts() + part];
  }
  total = warp_sum(total);
  if (lane() == 0) product.beta() = static_cast<T>(total * per_point);
}

template <class T>
void run(Stream& stream, const HessianJob<T>& job) {
  const Index n = job.points.n;
  const Index width = job.theta.width;
  const Index columns = job.points.d + 1;
  auto first = Product<T>::filling(job.by_point, columns);
  auto second = Product<T>::filling(job.by_neuron, columns);
  const Index dot_parts = first.parts() * first.column_tiles();
  const Index bytes_each = Terms<T>::bytes(width, columns) + Terms<T>::bytes(n, columns) +
                           second.parts() * width * columns * Index{sizeof(T)} +
                           dot_parts * n * Index{sizeof(double)};
  const Index most = greater(lesser(job.count, kScratchBytes / bytes_each), 1);

  first.terms = Terms<T>::allocate(stream, width, columns, most);
  second.terms = Terms<T>::allocate(stream, n, columns, most);
  second.keep_splits_together_for(most);
  auto* biases = stream.scratch<T>(most * width);
  auto* dots = stream.scratch<double>(most * dot_parts * n);
  const auto sums = Sums<T>::allocate(stream, second, most);

  for (Index done = 0; done < job.count; done += most) {
    HessianJob<T> batch = job;
    batch.count = lesser(most, job.count - done);
    batch.vectors += done * job.theta.size();
    batch.products += done * job.theta.size();
    const Changes<T> changes{batch, first.column_tiles(), dot_parts, dots};
    const Tangents<T> tangents{batch, biases};
    stream.launch(centre_biases<T>, blocks_of_warps(batch.count * width), tangents);
    write(stream, tangents, first.terms, batch.count);
    multiply(stream, first, changes, batch.count);
    write(stream, changes, second.terms, batch.count);
    multiply(stream, second, sums, batch.count);
    stream.launch(finish_products<T>, blocks_of_warps(batch.count * width), batch, second.terms,
                  sums);
    stream.pace(batch.count * n * job.theta.size());
  }
}

}  // namespace beoskit::cuda
