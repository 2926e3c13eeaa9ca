// The dense side of a mask product. It is worked out and cut up once, for all the blocks that use
// it.
#pragma once

#include "cuda/word_product.cuh"

namespace beoskit::cuda {

// A batch of (inner, columns) matrices.
template <class T>
struct Terms {
  Strip<T>* data;  // (batch, words, strips)
  Index inner;
  Index columns;
  double* weight_parts;  // (batch, 2, parts): sums of the rows' weights, and of their squares

  static Terms allocate(Stream& stream, Index inner, Index columns, Index batch = 1) {
    Terms terms{nullptr, inner, columns, nullptr};
    terms.data = stream.scratch<Strip<T>>(batch * terms.words() * terms.strips());
    terms.weight_parts = stream.scratch<double>(batch * 2 * terms.parts());
    return terms;
  }

  static Index bytes(Index inner, Index columns) {
    return ceil_div(inner, kWordBits) * ceil_div(columns, kStripColumns) * Index{sizeof(Strip<T>)};
  }

  BEOSKIT_SHARED Index words() const { return ceil_div(inner, kWordBits); }
  BEOSKIT_SHARED Index strips() const { return ceil_div(columns, kStripColumns); }
  BEOSKIT_SHARED Index parts() const { return lesser(words(), 4 * kWantedBlocks); }
  BEOSKIT_DEVICE Strip<T>* of_word(Index member, Index word) const {
    return data + (member * words() + word) * strips();
  }
};

// The row weight * [x_i - centre, -1].
template <class T>
struct PointRow {
  const T* first;
  Index stride;
  T weight;

  BEOSKIT_DEVICE PointRow(const Packed<T>& points, Index i, T factor)
      : first(points.column(0) + i), stride(points.stride()), weight(factor) {}

  BEOSKIT_DEVICE T at(Index j) const { return weight * first[j * stride]; }
};

// A block takes every `parts`-th word, and a thread one row of it in every (2 * shares)-th strip.
// source.row(member, i) gives something like a PointRow.
template <class T, class Source>
BEOSKIT_TILE_KERNEL(kOnTensorCores<T> ? 6 : 4) void write_terms(Source source, Terms<T> terms, Index shares) {
  const Index share = blockIdx.x % shares;
  const Index part = blockIdx.x / shares % terms.parts();
  const Index member = blockIdx.x / shares / terms.parts();
  const Index first_strip = 2 * share + thread() / kWordBits;
  const Index last = terms.columns - 1;
  const int term = thread() % int{kWordBits};
  double sum = 0;
  double squares = 0;
  for (Index word = part; word < terms.words(); word += terms.parts()) {
    const bool has_row = word * kWordBits + term < terms.inner;
    const auto row = source.row(member, lesser(word * kWordBits + term, terms.inner - 1));
    for (Index s = first_strip; s < terms.strips(); s += 2 * shares) {
      T values[kStripColumns];
      BEOSKIT_UNROLL
      for (int c = 0; c < kStripColumns; ++c)
        values[c] = row.at(lesser(s * kStripColumns + c, last));
      BEOSKIT_UNROLL
      for (int c = 0; c < kStripColumns; ++c) {
        const bool is_present = has_row && s * kStripColumns + c <= last;
        terms.of_word(member, word)[s].put(term, c, is_present ? values[c] : 0);
      }
    }
    if (!has_row || first_strip > 0) continue;
    sum += row.weight;
    squares += double{row.weight} * row.weight;
  }
  if (share > 0) return;
  sum = block_sum(sum);
  squares = block_sum(squares);
  if (thread() > 0) return;
  terms.weight_parts[2 * member * terms.parts() + part] = sum;
  terms.weight_parts[(2 * member + 1) * terms.parts() + part] = squares;
}

template <class T, class Source>
void write(Stream& stream, const Source& source, const Terms<T>& terms, Index batch = 1) {
  const Index shares = shares_to_fill(batch * terms.parts(), ceil_div(terms.strips(), 2));
  stream.launch(write_terms<T, Source>, batch * terms.parts() * shares, source, terms, shares);
}

// The points, times weights unless those are null.
template <class T>
struct WeightedPoints {
  Packed<T> points;
  const T* weights;

  BEOSKIT_DEVICE PointRow<T> row(Index /*member*/, Index i) const {
    return {points, i, weights != nullptr ? weights[i] : 1};
  }
};

}  // namespace beoskit::cuda
