// Chooses the point that the data is centred on.
#pragma once

#include "cpu/buffer.h"
#include "cpu/packed.h"
#include "cpu/reductions.h"
#include "cpu/team.h"

namespace beoskit::cpu::BEOSKIT_ISA {

// For each feature j, the mean of term(i, j) over the points.
template <class T, class Mean, class Term>
void find_column_means(Team& team, const Points<T>& points, Mean* means, const Term& term) {
  const Index d = points.d;
  const Index slabs = ceil_div(points.n, kSlabSize);
  const Buffer<double> sums(slabs * d);
  sums.clear();
  team.for_ranges(points.n, kSlabSize, d * kStreamCost, [&](Index first, Index last) {
    double* sum = sums.data() + first / kSlabSize * d;
    for (Index i = first; i < last; ++i) {
      for (Index j = 0; j < d; ++j) sum[j] += term(i, j);
    }
  });
  for (Index j = 0; j < d; ++j) {
    const double sum = sum_of(slabs, [&](Index slab) { return sums[slab * d + j]; });
    means[j] = static_cast<Mean>(sum / static_cast<double>(points.n));
  }
}

// Sorts the upper half of each column of a (kCentreSample, columns) matrix, and returns its middle
// row.
template <class T>
const T* column_medians(T* rows, Index columns) {
  for (Index last = kCentreSample - 1; last >= kCentreSample / 2; --last) {
    for (T* row = rows; row < rows + last * columns; row += columns) {
      for (Index j = 0; j < columns; ++j) {
        const T a = row[j];
        const T b = row[j + columns];
        row[j] = b < a ? b : a;
        row[j + columns] = b < a ? a : b;
      }
    }
  }
  return rows + kCentreSample / 2 * columns;
}

// An outlier can drag the mean so far that centring on it would round the other points away.
template <class T>
void find_centre(Team& team, const Packed<T>& points) {
  const Index d = points.d;
  const auto bytes = static_cast<std::size_t>(d) * sizeof(T);
  find_column_means(team, points, points.centre(),
                    [&](Index i, Index j) { return points.row(i)[j]; });
  if (points.n < kCentreSample) return;

  const auto sampled = [&](Index s) {
    return points.row((2 * s + 1) * points.n / kCentreSample / 2);
  };
  const Buffer<T> sample(kCentreSample * d);
  for (Index s = 0; s < kCentreSample; ++s) std::memcpy(&sample[s * d], sampled(s), bytes);
  const T* median = column_medians(sample.data(), d);
  const auto distance = [&](const T* row) {
    for (Index j = 0; j < d; ++j) sample[j] = row[j] - median[j];
    return norm(sample.data(), d);
  };
  double distances[kCentreSample];
  for (Index s = 0; s < kCentreSample; ++s) distances[s] = distance(sampled(s));
  const double typical = *column_medians(distances, 1);
  if (typical > 0 && distance(points.centre()) > kCentreDrift * typical) {
    std::memcpy(points.centre(), median, bytes);
  }
}

}  // namespace beoskit::cpu::BEOSKIT_ISA
