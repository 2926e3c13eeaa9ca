// Whole mask products. A block takes 128 mask rows and a tile of columns. The sum is cut into
// splits, which are added in order and in double: by whoever reads the result, or else, where a
// batch fills the card without them, by the block itself. Both ways give the same bits.
#pragma once

#include "common/formulas.h"
#include "cuda/terms.cuh"

namespace beoskit::cuda {

template <class T>
struct Product {
  Mask mask;
  Terms<T> terms;
  Index split_words;
  bool is_whole;  // whether a block takes all the splits, which it can only for Sums

  // The splits are those that one member of a batch needs to fill the card.
  static Product filling(const Mask& mask, Index columns) {
    Product product{mask, {nullptr, mask.inner, columns, nullptr}, 0, false};
    const Index words = ceil_div(product.tiles() * mask.blocks(), kWantedBlocks);
    product.split_words = lesser(greater(words, kLeastSplitWords), kMostSplitWords);
    return product;
  }

  void keep_splits_together_for(Index batch) {
    is_whole = batch * tiles() >= kWantedBlocks && splits() > 1;
  }

  BEOSKIT_SHARED Index row_tiles() const { return ceil_div(mask.rows, kTileRows); }
  BEOSKIT_SHARED Index column_tiles() const { return ceil_div(terms.strips(), kTileStrips); }
  BEOSKIT_SHARED Index tiles() const { return row_tiles() * column_tiles(); }
  BEOSKIT_SHARED Index splits() const { return ceil_div(mask.blocks(), split_words); }
  // How many results there are for each entry.
  BEOSKIT_SHARED Index parts() const { return is_whole ? 1 : splits(); }
};

// What a lane holds of one row of a block's result.
template <class T>
struct RowShare {
  static constexpr int kSize = 2 * kTileStrips;

  Index part;  // member * parts + the block's own
  Index column_tile;
  Index row;  // may be past the last
  const T (&values)[kSize];

  BEOSKIT_DEVICE Index column(int e) const {
    return (column_tile * kTileStrips + e / 2) * kStripColumns + lane() % 4 * 2 + e % 2;
  }
};

// The result of a product, of shape (batch, parts, rows, columns).
template <class T>
struct Sums {
  T* data;
  Index parts;
  Index rows;
  Index columns;

  static Sums allocate(Stream& stream, const Product<T>& product, Index batch = 1) {
    Sums sums{nullptr, product.parts(), product.mask.rows, product.terms.columns};
    sums.data = stream.scratch<T>(batch * sums.parts * sums.rows * sums.columns);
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

  BEOSKIT_DEVICE T at(Index row, Index column, Index member = 0) const {
    const T* first = data + (member * parts * rows + row) * columns + column;
    std::conditional_t<std::is_integral_v<T>, T, double> sum = 0;
    // For Blackwell nvcc would unroll further, and spill registers.
    BEOSKIT_UNROLL_BY_FOUR
    for (Index part = 0; part < parts; ++part) sum += first[part * rows * columns];
    return static_cast<T>(sum);
  }
};

// The part of a product that one warp of a block has.
template <class T>
struct ProductTile {
  const Product<T>& product;
  Index row_tile = blockIdx.x % product.row_tiles();
  Index column_tile = blockIdx.x / product.row_tiles() % product.column_tiles();
  Index part = blockIdx.x / product.tiles();

  BEOSKIT_DEVICE bool is_empty() const { return warp_row(row_tile) >= product.mask.rows; }

  BEOSKIT_DEVICE void add_split(LaneSums<T>& sums, Index member, Index split) const {
    const Mask& mask = product.mask;
    const Index first_strip = column_tile * kTileStrips;
    const auto strips = static_cast<int>(lesser(kTileStrips, product.terms.strips() - first_strip));
    const Index end = lesser((split + 1) * product.split_words, mask.blocks());
    for_words(mask, mask.rows, row_tile, split * product.split_words, end,
              [&](const auto& words, Index index) {
                add_word(sums, words, product.terms.of_word(member, index) + first_strip, strips);
              });
  }

  // Every lane calls output.take(RowShare) for each of its rows.
  template <class Output>
  BEOSKIT_DEVICE void give(const LaneSums<T>& sums, const Output& output) const {
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      output.take(RowShare<T>{part, column_tile, lane_row(row_tile, r), sums[r]});
    }
  }
};

template <class T, class Output>
BEOSKIT_TILE_KERNEL(3) void multiply_split(Product<T> product, Output output) {
  const ProductTile<T> tile{product};
  if (tile.is_empty()) return;
  LaneSums<T> sums = {};
  tile.add_split(sums, tile.part / product.splits(), tile.part % product.splits());
  tile.give(sums, output);
}

template <class T>
BEOSKIT_TILE_KERNEL(2) void multiply_whole(Product<T> product, Sums<T> output) {
  const ProductTile<T> tile{product};
  if (tile.is_empty()) return;
  LaneSums<double> totals = {};
  LaneSums<T> sums = {};
  for (Index split = 0; split < product.splits(); ++split) {
    tile.add_split(sums, tile.part, split);
    BEOSKIT_UNROLL
    for (int e = 0; e < kLaneRows * RowShare<T>::kSize; ++e) {
      T& sum = sums[e % kLaneRows][e / kLaneRows];
      const double total = totals[e % kLaneRows][e / kLaneRows] += sum;
      sum = split + 1 < product.splits() ? 0 : static_cast<T>(total);
    }
  }
  tile.give(sums, output);
}

template <class T, class Output>
void multiply(Stream& stream, const Product<T>& product, const Output& output, Index batch = 1) {
  const Index blocks = product.tiles() * product.parts() * batch;
  if constexpr (std::is_same_v<Output, Sums<T>>) {
    if (product.is_whole) return stream.launch(multiply_whole<T>, blocks, product, output);
  }
  stream.launch(multiply_split<T, Output>, blocks, product, output);
}

// A product of a mask with the points, which has its terms and waits for them to be written.
template <class T>
Product<T> start_product(Stream& stream, const Mask& mask, const Packed<T>& points) {
  auto product = Product<T>::filling(mask, points.d + 1);
  product.terms = Terms<T>::allocate(stream, points.n, points.d + 1);
  product.keep_splits_together_for(1);
  return product;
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
  if (job.mask.rows == 0) return;
  const Product<T> product = start_product(stream, job.mask, points);
  const auto sums = Sums<T>::allocate(stream, product);
  write(stream, WeightedPoints<T>{points, job.weights}, product.terms);
  multiply(stream, product, sums);
  stream.launch(store_uncentred<T>, blocks_of_threads(sums.rows * sums.columns), points, sums,
                job.sums);
}

}  // namespace beoskit::cuda
