// Hessian-vector products, a batch at a time, in centred coordinates. HessianJob has the formulas.
#pragma once

#include "cuda/forward.cuh"
#include "cuda/mask_product.cuh"

namespace beoskit::cuda {

// Takes M^T A, and keeps only each row's dot product with its point.
template <class T>
struct PointDots {
  Packed<T> points;
  Index column_tiles;
  Index parts;   // splits * column_tiles
  double* dots;  // (batch, parts, n)

  BEOSKIT_DEVICE void take(const RowShare<T>& share) const {
    double dot = 0;
    BEOSKIT_UNROLL
    for (int e = 0; e < RowShare<T>::kSize; ++e) {
      if (share.row >= points.n || share.column(e) > points.d) continue;
      dot += double{share.values[e]} * points.column(share.column(e))[share.row];
    }
    dot = warp_sum(dot, 4);
    if (share.row >= points.n || lane() % 4 > 0) return;
    dots[(share.part * column_tiles + share.column_tile) * points.n + share.row] = dot;
  }
};

template <class T>
struct HessianBatch {
  HessianJob<T> job;  // of this batch's vectors alone
  Packed<T> points;
  T* tangents;  // A, (batch, d + 1, width)
  PointDots<T> dots;
  T* changes;  // s, (batch, n)
  Index point_blocks;
  double* change_parts;  // (batch, point_blocks)
  Sums<T> sums;          // n S

  BEOSKIT_DEVICE Parameters<const T> vector(Index member) const {
    return job.theta.at(job.vectors + member * job.theta.size());
  }
};

template <class T>
BEOSKIT_KERNEL void find_tangents(HessianBatch<T> batch) {
  const Parameters<const T> theta = batch.job.theta;
  const Index member = warp_item() / theta.width;
  const Index k = warp_item() % theta.width;
  if (member >= batch.job.count) return;
  const Parameters<const T> vector = batch.vector(member);
  T* tangent = batch.tangents + member * (theta.d + 1) * theta.width + k;
  for (Index j = lane(); j < theta.d; j += kWarpSize) {
    tangent[j * theta.width] = theta.v(k) * vector.w(k)[j] + vector.v(k) * theta.w(k)[j];
  }
  const double d_bias = centred_bias(batch.points, vector.w(k), vector.b(k));
  const double bias = centred_bias(batch.points, theta.w(k), theta.b(k));
  if (lane() > 0) return;
  tangent[theta.d * theta.width] = static_cast<T>(theta.v(k) * d_bias + vector.v(k) * bias);
}

template <class T>
BEOSKIT_KERNEL void find_changes(HessianBatch<T> batch) {
  const Index n = batch.points.n;
  const Index member = blockIdx.x / batch.point_blocks;
  const Index first = blockIdx.x % batch.point_blocks * kThreads + thread();
  const double* dots = batch.dots.dots + member * batch.dots.parts * n;
  double sum = 0;
  for (Index i = first; i < n; i += batch.point_blocks * kThreads) {
    double change = batch.vector(member).beta();
    for (Index part = 0; part < batch.dots.parts; ++part) change += dots[part * n + i];
    batch.changes[member * n + i] = static_cast<T>(change);
    sum += change;
  }
  sum = block_sum(sum);
  if (thread() == 0) batch.change_parts[blockIdx.x] = sum;
}

template <class T>
BEOSKIT_KERNEL void finish_products(HessianBatch<T> batch) {
  const HessianJob<T>& job = batch.job;
  const Index d = job.theta.d;
  const Index member = warp_item() / job.theta.width;
  const Index k = warp_item() % job.theta.width;
  if (member >= job.count) return;
  const Parameters<const T> vector = batch.vector(member);
  const Parameters<T> product = job.theta.at(job.products + member * job.theta.size());
  const T* coupling = job.coupling + k * (d + 1);
  const double per_point = job.scale / static_cast<double>(batch.points.n);
  const double v = job.theta.v(k) * per_point;
  const double d_v = vector.v(k) * job.scale;
  const double last = batch.sums.at(k, d, member);

  double v_part = 0;
  for (Index j = lane(); j < d; j += kWarpSize) {
    const double sum = batch.sums.at(k, j, member);
    const double uncentred = uncentre<double>(sum, last, batch.points.centre()[j]);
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
  for (Index part = lane(); part < batch.point_blocks; part += kWarpSize) {
    total += batch.change_parts[member * batch.point_blocks + part];
  }
  total = warp_sum(total);
  if (lane() == 0) product.beta() = static_cast<T>(total * per_point);
}

template <class T>
void run(Stream& stream, const HessianJob<T>& job) {
  const Packed<T> points{job.points};
  const Index width = job.theta.width;
  const Index columns = points.d + 1;
  auto first =
      Product<T>::filling(job.by_point, {nullptr, columns, width, columns * width, nullptr});
  auto second = Product<T>::filling(job.by_neuron, weighted_points<T>(points, nullptr));
  const Index dot_parts = first.splits() * first.column_tiles();
  const Index bytes_each = (second.splits() + 1) * width * columns * Index{sizeof(T)} +
                           (dot_parts + 1) * points.n * Index{sizeof(double)};
  const Index most = greater(lesser(job.count, kScratchBytes / bytes_each), 1);

  HessianBatch<T> batch{};
  batch.job = job;
  batch.points = points;
  first.dense.data = batch.tangents = stream.scratch<T>(most * columns * width);
  batch.dots = {points, first.column_tiles(), dot_parts,
                stream.scratch<double>(most * dot_parts * points.n)};
  second.dense.weights = batch.changes = stream.scratch<T>(most * points.n);
  batch.point_blocks = lesser(blocks_of_threads(points.n), 4 * kWantedBlocks);
  batch.change_parts = stream.scratch<double>(most * batch.point_blocks);
  batch.sums = Sums<T>::allocate(stream, second, most);

  for (Index done = 0; done < job.count; done += most) {
    const Index count = batch.job.count = lesser(most, job.count - done);
    batch.job.vectors = job.vectors + done * job.theta.size();
    batch.job.products = job.products + done * job.theta.size();
    stream.launch(find_tangents<T>, blocks_of_warps(count * width), batch);
    multiply(stream, first, batch.dots, count);
    stream.launch(find_changes<T>, count * batch.point_blocks, batch);
    multiply(stream, second, batch.sums, count);
    stream.launch(finish_products<T>, blocks_of_warps(count * width), batch);
    stream.pace(count * points.n * job.theta.size());
  }
}

}  // namespace beoskit::cuda
