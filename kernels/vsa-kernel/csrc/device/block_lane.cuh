// For kernels in which one warp passes over the rows of one block.
#pragma once

#include "device/addressing.cuh"
#include "device/elements.cuh"

namespace vsa {

// Eight adjacent columns of a row, in fp32.
template <class T>
struct Columns {
  float values[8] = {};

  static VSA_DEVICE Columns from(uint4 vector) {
    const uint32_t pairs[] = {vector.x, vector.y, vector.z, vector.w};
    Columns result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = unpack<T>(pairs[i]);
      result.values[2 * i] = pair.x;
      result.values[2 * i + 1] = pair.y;
    }
    return result;
  }

  static VSA_DEVICE Columns from(const float* numbers) {
    const float4* halves = reinterpret_cast<const float4*>(numbers);
    const float4 low = __ldg(halves), high = __ldg(halves + 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  VSA_DEVICE void store_fp32(float4* destination) const {
    destination[0] = {values[0], values[1], values[2], values[3]};
    destination[1] = {values[4], values[5], values[6], values[7]};
  }

  VSA_DEVICE uint4 packed(float scale = 1.f) const {
    const auto pair = [&](int i) { return pack<T>(values[i] * scale, values[i + 1] * scale); };
    return {pair(0), pair(2), pair(4), pair(6)};
  }

  VSA_DEVICE void operator+=(const Columns& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] += other.values[i];
  }

  VSA_DEVICE void operator-=(const Columns& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] -= other.values[i];
  }

  // Takes the larger magnitudes.
  VSA_DEVICE void keep_larger(const Columns& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = fmaxf(values[i], fabsf(other.values[i]));
  }

  VSA_DEVICE Columns operator*(const Columns& other) const {
    Columns result;
#pragma unroll
    for (int i = 0; i < 8; ++i) result.values[i] = values[i] * other.values[i];
    return result;
  }
};

__host__ __device__ inline int pooled_rows(const Tiling& tiling) {
  return ceil_div(tiling.tiles >> tiling.shift, kTileRows) * kTileRows;
}

__host__ __device__ inline int64_t pooled_row_count(const Shape& shape, const Tiling& tiling) {
  return int64_t{shape.batch} * shape.heads * pooled_rows(tiling);
}

// A warp's block and a lane's place in it. Blocks past the last, which only pad the pooled
// tensor, have no rows. Pooled rows come in multiples of kWarps, so no warp is left over.
// Neighbouring warps take the heads of one block, which are adjacent in a [B, S, H, D] tensor.
template <int kDim>
struct BlockLane {
  static constexpr int kLanesPerRow = kDim / 8;
  static constexpr int kRowsAtOnce = kWarpSize / kLanesPerRow;

  Head head;
  int block, rows, valid;
  int first_row = lane_index() / kLanesPerRow;

  VSA_DEVICE BlockLane(const Shape& shape, const Tiling& tiling)
      : head(global_warp_index() / shape.heads / pooled_rows(tiling) * shape.heads +
                 global_warp_index() % shape.heads,
             shape.heads),
        block(global_warp_index() / shape.heads % pooled_rows(tiling)),
        rows(block < tiling.tiles >> tiling.shift ? kTileRows << tiling.shift : 0),
        valid(rows ? valid_in_block(tiling, block) : 0) {}

  // This lane's eight columns are one Vector, or two of fp32.
  template <class Vector = uint4, int kVectors = 1>
  VSA_DEVICE Vector* pooled(const Rows& tensor) const {
    return head.row<Vector>(tensor, block) + lane_index() % kLanesPerRow * kVectors;
  }

  VSA_DEVICE uint4 load_or_zero(const Rows& tensor, int row) const {
    return row < valid ? __ldg(token(tensor, row)) : uint4{};
  }

  VSA_DEVICE void store(const Rows& tensor, int row, uint4 vector) const {
    if (row < valid || !tensor.order) *token(tensor, row) = vector;
  }

  // Adds up the lanes' partial sums.
  template <class T>
  VSA_DEVICE Columns<T> total(Columns<T> sum) const {
#pragma unroll
    for (int distance = kLanesPerRow; distance < kWarpSize; distance *= 2) {
#pragma unroll
      for (float& value : sum.values) value += __shfl_xor_sync(kAllLanes, value, distance);
    }
    return sum;
  }

  template <class T>
  VSA_DEVICE void store_mean(const Rows& means, const Columns<T>& partial_sum) const {
    const Columns<T> sum = total(partial_sum);
    if (first_row == 0) *pooled(means) = sum.packed(__frcp_rn(max(valid, 1)));
  }

 private:
  VSA_DEVICE uint4* token(const Rows& tensor, int row) const {
    return head.token<uint4>(tensor, block * rows + row) + lane_index() % kLanesPerRow;
  }
};

}  // namespace vsa
