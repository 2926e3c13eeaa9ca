// Whole mask products. A block takes 128 mask rows, a tile of columns and one split of the sum.
// Whoever reads the result adds up the splits, in order.
#pragma once

#include "common/formulas.h"
#include "cuda/packed.h"
#include "cuda/word_product.cuh"

namespace beoskit::cuda {

constexpr int kTileRows = kWarps * kWarpSize;

// A batch of matrices diag(weights) @ matrix, each stored by columns. Null weights are ones.
template <class T>
struct Dense {
  const T* data;
  Index columns;
  Index column_stride;
  Index member_stride;  // zero where the batch shares one matrix
  const T* weights;     // (batch, rows)
};

// The rows weights[i] * [x_i - centre, -1].
template <class T>
Dense<T> weighted_points(const Packed<T>& points, const T* weights) {
  return {points.column(0), points.d + 1, points.stride(), 0, weights};
}

template <class T>
struct Product {
  static constexpr int kTileColumns = Stage<T>::kStrips * kStripColumns;

  Mask mask;
  Dense<T> dense;
  Index split_words;

  // Splits the sum as far as one member of a batch needs to fill the card.
  static Product filling(const Mask& mask, const Dense<T>& dense) {
    Product product{mask, dense, 0};
    const Index words = ceil_div(product.tiles() * mask.blocks(), kWantedBlocks);
    product.split_words = lesser(greater(words, kLeastSplitWords), kMostSplitWords);
    return product;
  }

  BEOSKIT_SHARED Index row_tiles() const { return ceil_div(mask.rows, kTileRows); }
  BEOSKIT_SHARED Index column_tiles() const { return ceil_div(dense.columns, kTileColumns); }
  BEOSKIT_SHARED Index tiles() const { return row_tiles() * column_tiles(); }
  BEOSKIT_SHARED Index splits() const { return ceil_div(mask.blocks(), split_words); }
};

// What a lane holds of one row of a block's result.
template <class T>
struct RowShare {
  static constexpr int kSize = 2 * Stage<T>::kStrips;

  Index part;  // member * splits + split
  Index column_tile;
  Index row;  // may be past the last
  const T (&values)[kSize];

  BEOSKIT_DEVICE Index column(int e) const {
    return column_tile * Product<T>::kTileColumns + e / 2 * kStripColumns + lane() % 4 * 2 + e % 2;
  }
};

// The result of a product, of shape (batch, splits, rows, columns).
template <class T>
struct Sums {
  T* data;
  Index splits;
  Index rows;
  Index columns;

  static Sums allocate(Stream& stream, const Product<T>& product, Index batch = 1) {
    Sums sums{nullptr, product.splits(), product.mask.rows, product.dense.columns};
    sums.data = stream.scratch<T>(batch * sums.splits * sums.rows * sums.columns);
    return sums;
  }

  BEOSKIT_DEVICE void take(const RowShare<T>& share) const {
    if (share.row >= rows) return;
    T* row = data + (share.part * rows + share.row) * columns;
    BEOSKIT_UNROLL
    for (int e = 0; e < RowShare<T>::kSize; ++e) {
      if (share.column(e) < columns) row[share.column(e)] = share.values[e];
    }
  }

  BEOSKIT_DEVICE double at(Index row, Index column, Index member = 0) const {
    const T* first = data + (member * splits * rows + row) * columns + column;
    double sum = 0;
    // For Blackwell nvcc would unroll further, and spill registers.
    BEOSKIT_UNROLL_BY_FOUR
    for (Index split = 0; split < splits; ++split) sum += first[split * rows * columns];
    return sum;
  }
};

// Stages the dense rows that go with one word of the mask, and zeros around them.
template <class T>
BEOSKIT_DEVICE void stage_word(Stage<T>& stage, const Product<T>& product, Index member,
                               Index first_column, Index word, int strips) {
  const Dense<T>& dense = product.dense;
  const Index i = word * kWordBits + Stage<T>::first_term();
  const bool has[2] = {i < product.mask.inner, i + 16 < product.mask.inner};
  T weights[2] = {1, 1};
  if (dense.weights != nullptr && has[0])
    weights[0] = dense.weights[member * product.mask.inner + i];
  if (dense.weights != nullptr && has[1])
    weights[1] = dense.weights[member * product.mask.inner + i + 16];
  const Index origin = member * dense.member_stride + first_column * dense.column_stride + i;
  for (int column = warp(); column < strips * kStripColumns; column += kWarps) {
    const bool has_column = first_column + column < dense.columns;
    const Index at = origin + column * dense.column_stride;
    stage.put(column, has_column && has[0] ? dense.data[at] * weights[0] : 0,
              has_column && has[1] ? dense.data[at + 16] * weights[1] : 0);
  }
}

// Every lane calls output.take(RowShare) for each of its rows.
template <class T, class Output>
BEOSKIT_TILE_KERNEL(T) void multiply_tile(Product<T> product, Output output) {
  BEOSKIT_BLOCK_MEMORY(stage, Stage<T>);
  const Mask& mask = product.mask;
  const Index warp_row = blockIdx.x % product.row_tiles() * kTileRows + warp() * kWarpSize;
  const Index column_tile = blockIdx.x / product.row_tiles() % product.column_tiles();
  const Index part = blockIdx.x / product.tiles();
  const Index member = part / product.splits();
  const Index first_word = part % product.splits() * product.split_words;
  const Index last_word = lesser(first_word + product.split_words, mask.blocks());
  const Index first_column = column_tile * Product<T>::kTileColumns;
  const auto strips = static_cast<int>(
      lesser(Stage<T>::kStrips, ceil_div(product.dense.columns - first_column, kStripColumns)));
  const auto row = [&](int r) { return warp_row + lane() / 4 + Index{8} * r; };

  T totals[kLaneRows][RowShare<T>::kSize] = {};
  for (Index word = first_word; word < last_word; ++word) {
    Word words[kLaneRows];
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r)
      words[r] = row(r) < mask.rows ? mask.block(word)[row(r)] : 0;
    __syncthreads();
    stage_word(stage, product, member, first_column, word, strips);
    __syncthreads();
    if (warp_row < mask.rows) stage.add(words, strips, totals);
  }
  BEOSKIT_UNROLL
  for (int r = 0; r < kLaneRows; ++r)
    output.take(RowShare<T>{part, column_tile, row(r), totals[r]});
}

template <class T, class Output>
void multiply(Stream& stream, const Product<T>& product, const Output& output, Index batch = 1) {
  stream.launch(multiply_tile<T, Output>, product.tiles() * product.splits() * batch, product,
                output);
}

template <class T>
BEOSKIT_KERNEL void store_uncentred(Packed<T> points, Sums<T> sums, T* result) {
  const Index row = thread_item() / sums.columns;
  const Index j = thread_item() % sums.columns;
  if (row >= sums.rows) return;
  const double last = sums.at(row, points.d);
  result[thread_item()] = static_cast<T>(
      j < points.d ? uncentre<double>(sums.at(row, j), last, points.centre()[j]) : last);
}

template <class T>
void run(Stream& stream, const MaskProductJob<T>& job) {
  const Packed<T> points{job.points};
  const auto product = Product<T>::filling(job.mask, weighted_points(points, job.weights));
  const auto sums = Sums<T>::allocate(stream, product);
  multiply(stream, product, sums);
  stream.launch(store_uncentred<T>, blocks_of_threads(sums.rows * sums.columns), points, sums,
                job.sums);
}

}  // namespace beoskit::cuda
