// The arithmetic of the projection: a warp's 32 hyperplanes against a block of 64 points. A lane
// has its four rows of the hyperplanes, and the 16 points from 16t on.
//
// Float32 runs on tensor cores, on the leading kUsed bfloat16 parts of each number. Three give
// float32's accuracy in six products. Two take three products, and are enough to filter sides.
#pragma once

#include "cuda/tiles.cuh"

namespace beoskit::cuda {

constexpr int kLanePoints = 16;
constexpr int kPartsForSides = 2;

template <class T>
using LaneTile = T[kLaneRows][kLanePoints];

// The filter's error, as a share of |offset| plus the sizes of the terms.
//
// A bfloat16 leaves at most 2^-8 of a float, and two leave 2^-17; that bounds the products that are
// left out. PTX promises only that an `mma` adds in at least single precision, in any order and
// with any rounding, so it may lose 18 units in the last place (36 roundoffs) of its terms' sizes.
// Each chunk's sum starts from zero, and only its last `mma` meets more than 2^-7 of those
// sizes. The chunks are added on plain cores, as is every term in float64.
template <class T, int kUsed = kParts>
BEOSKIT_SHARED double filter_error(Index d) {
  constexpr double kRoundoff = Precision<T>::kRoundoff;
  if constexpr (!kOnTensorCores<T>) return expm1(static_cast<double>(d + 1) * kRoundoff);
  const double left_out = kUsed == kParts ? 0x1p-23 : 0x1p-15;
  return 1.01 * left_out + expm1(static_cast<double>(40 + ceil_div(d, kChunk)) * kRoundoff);
}

// A warp reads all its rows. What the padding holds reaches only results that nothing reads.
template <class T>
Operand<T> allocate_operand(Stream& stream, Index count, Index d) {
  const Index rows = round_up(count, kWarpSize);
  return {stream.scratch<typename Operand<T>::Entry>(rows * Operand<T>::row_size(d)), rows};
}

// The order of a sum's terms is free, so lane t takes the four features of a chunk from 4t on. The
// chunks of 16 hyperplanes are one of these for each lane.
struct alignas(16) PlaneFragment {
  std::uint32_t pairs[4];
};

BEOSKIT_DEVICE std::uint16_t* chunk_of(const Operand<float>& operand, Index chunk, int part,
                                       Index row) {
  return operand.entries + ((chunk * kParts + part) * operand.rows + row) * kChunk;
}

BEOSKIT_DEVICE void put_parts(const Operand<float>& operand, Index chunk, Index row, Index place,
                              float value) {
  BEOSKIT_UNROLL
  for (int part = 0; part < kParts; ++part)
    chunk_of(operand, chunk, part, row)[place] = take_part(value);
}

// The chunks of a block of points are a Fragment for each pair of strips and each lane. Column c of
// strip s is point 16 (c / 2) + 2s + c % 2, which gives each lane the results of 16 neighbours.
BEOSKIT_DEVICE void put_in_point(const Operand<float>& points, Index i, Index j, float value) {
  const Index strip = i % kLanePoints / 2;
  const Index column = i % kWordBits / kLanePoints * 2 + i % 2;
  const Index fragment = strip / 2 * kWarpSize + 4 * column + j % kChunk / 4;
  put_parts(points, j / kChunk, i - i % kWordBits, 8 * fragment + strip % 2 * 4 + j % 4, value);
}

// A whole warp writes hyperplane k.
BEOSKIT_DEVICE void put_plane(const Operand<float>& planes, Index k, const float* values, Index d) {
  const Index fragment = k % 8 * 4 + lane() % kChunk / 4;
  const Index place = 8 * fragment + lane() % 4 / 2 * 4 + k % 16 / 8 * 2 + lane() % 2;
  for (Index j = lane(); j < Operand<float>::width(d); j += kWarpSize) {
    put_parts(planes, j / kChunk, k - k % 16, place, j < d ? values[j] : 0);
  }
}

BEOSKIT_DEVICE void put_plane(const Operand<double>& planes, Index k, const double* values,
                              Index d) {
  for (Index j = lane(); j < d; j += kWarpSize) planes.entries[j * planes.rows + k] = values[j];
}

// A hyperplane whose normal is scale * values.
template <class T>
struct Scaled {
  const T* values;
  double scale;
};

// A warp writes 16 hyperplanes at once. A lane brings those that are first + lane / 4, and 8 later.
BEOSKIT_DEVICE void put_planes(const Operand<float>& planes, Index first,
                               const Scaled<float> (&own)[2], Index d) {
  for (Index chunk = 0; chunk * kChunk < d; ++chunk) {
    float values[8];
    BEOSKIT_UNROLL
    for (int e = 0; e < 8; ++e) {
      const Index j = chunk * kChunk + lane() % 4 * 4 + e / 4 * 2 + e % 2;
      const Scaled<float>& plane = own[e / 2 % 2];
      values[e] = j < d ? static_cast<float>(plane.values[j] * plane.scale) : 0;
    }
    BEOSKIT_UNROLL
    for (int part = 0; part < kParts; ++part) {
      PlaneFragment fragment{};
      BEOSKIT_UNROLL
      for (int e = 0; e < 8; ++e)
        fragment.pairs[e / 2] |= std::uint32_t{take_part(values[e])} << e % 2 * 16;
      reinterpret_cast<PlaneFragment*>(chunk_of(planes, chunk, part, first))[lane()] = fragment;
    }
  }
}

BEOSKIT_DEVICE void put_planes(const Operand<double>& planes, Index first,
                               const Scaled<double> (&own)[2], Index d) {
  for (Index j = lane() % 4; j < d; j += 4) {
    BEOSKIT_UNROLL
    for (int r = 0; r < 2; ++r)
      planes.entries[j * planes.rows + first + lane() / 4 + 8 * r] =
          own[r].values[j] * own[r].scale;
  }
}

template <int kUsed>
BEOSKIT_DEVICE void add_products(LaneTile<float>& z, const Operand<float>& planes, Index tile,
                                 const Operand<float>& points, Index block, Index d) {
  BEOSKIT_DO_NOT_UNROLL
  for (Index chunk = 0; chunk * kChunk < d; ++chunk) {
    PlaneFragment u[kUsed][2];
    Fragment x[kUsed][kLanePoints / 4];
    BEOSKIT_UNROLL
    for (int part = 0; part < kUsed; ++part) {
      load_fragments(u[part], chunk_of(planes, chunk, part, warp_row(tile)));
      load_fragments(x[part], chunk_of(points, chunk, part, block * kWordBits));
    }
    BEOSKIT_UNROLL
    for (int s = 0; s < kLanePoints / 2; ++s) {
      float sums[2][4] = {};
      BEOSKIT_UNROLL
      for (int smallness = kUsed - 1; smallness >= 0; --smallness) {
        BEOSKIT_UNROLL
        for (int part = 0; part <= smallness; ++part) {
          mma(sums[0], u[part][0].pairs, x[smallness - part][s / 2].halves[s % 2]);
          mma(sums[1], u[part][1].pairs, x[smallness - part][s / 2].halves[s % 2]);
        }
      }
      BEOSKIT_UNROLL
      for (int e = 0; e < 8; ++e) z[e / 2][2 * s + e % 2] += sums[e / 4][e % 4];
    }
  }
}

template <int kUsed>
BEOSKIT_DEVICE void add_products(LaneTile<double>& z, const Operand<double>& planes, Index tile,
                                 const Operand<double>& points, Index block, Index d) {
  struct alignas(16) Run {
    double at[kLanePoints];
  };
  for (Index j = 0; j < d; ++j) {
    const Run x =
        reinterpret_cast<const Run*>(points.entries + j * points.rows)[block * 4 + lane() % 4];
    BEOSKIT_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const double u = planes.entries[j * planes.rows + lane_row(tile, r)];
      BEOSKIT_UNROLL
      for (int i = 0; i < kLanePoints; ++i) z[r][i] += u * x.at[i];
    }
  }
}

}  // namespace beoskit::cuda
