// The sums take no memory of their own. Each half of a head's columns is as large as one head of a
// 16-bit tensor, and lies in one that is idle.
//
// The last head is the spare, which the two other kernels take. It goes last, and lends its
// gradients of k and v, while each head lends itself its own of q. Gradients in raster order have
// too few rows for that. There the spare goes first, and then lends its four tiled inputs.
#pragma once

#include "wgmma/one_pass/fixed_point.cuh"
#include "wgmma/tensor_map.cuh"

namespace vsa::wgmma::one_pass {

constexpr int kLanes = 2;  // heads that are in progress at once
constexpr int kHalfColumns = kDim / 2;
constexpr int kVectors = kHalfColumns / 8;  // that a thread holds of a half

__host__ __device__ inline int head_count(const Backward& args) {
  return args.shape.batch * args.shape.heads;
}

__host__ __device__ inline int spare_head(const Backward& args) { return head_count(args) - 1; }

__host__ __device__ inline bool spare_goes_first(const Backward& args) { return args.grad_q.order; }

// Half of a chunk's sums, as a warp holds them: vector i of a lane is elements 4i to 4i + 3 of its
// Accumulator. In global memory, the same bytes are cut into the chunk's 16 rows.
struct alignas(128) ChunkSums {
  int4 vectors[kVectors][kWarpSize];
};

struct Half {
  char* data;
  int64_t row_bytes;

  Half() = default;

  Half(const Rows& rows, const Shape& shape, int head)
      : data(static_cast<char*>(rows.data) + 2 * (head / shape.heads * rows.batch_stride +
                                                  head % shape.heads * rows.head_stride)),
        row_bytes(2 * rows.row_stride) {}

  VSA_DEVICE int4& vector(int chunk, int i) const {
    constexpr int kInRow = kHalfColumns / 4;
    const int position = i * kWarpSize + lane_index();
    const int row = chunk * kChunkRows + position / kInRow;
    return reinterpret_cast<int4*>(data + row * row_bytes)[position % kInRow];
  }

  CUtensorMap map(const Tiling& queries) const {
    return encode_map<2>(data, CU_TENSOR_MAP_DATA_TYPE_INT32,
                         {kHalfColumns, cuuint64_t(queries.tiles) * kTileRows},
                         {cuuint64_t(row_bytes)}, {kHalfColumns, kChunkRows},
                         CU_TENSOR_MAP_SWIZZLE_NONE);
  }
};

struct HeadSums {
  int head = -1;  // stands for none
  Half halves[2];

  VSA_DEVICE int4& vector(int chunk, int i) const {
    return halves[i / kVectors].vector(chunk, i % kVectors);
  }

  VSA_DEVICE void clear(int chunk) const {
#pragma unroll
    for (int i = 0; i < 2 * kVectors; ++i) vector(chunk, i) = {};
  }
};

inline HeadSums borrow(const Backward& args, int head) {
  const int spare = spare_head(args), lane = head % kLanes;
  if (head < 0 || head >= spare) return {};
  const auto of_spare = [&](const Rows& rows) { return Half(rows, args.shape, spare); };
  if (spare_goes_first(args)) {
    return {head, {of_spare(lane ? args.grad_out : args.q), of_spare(lane ? args.v : args.k)}};
  }
  return {head, {Half(args.grad_q, args.shape, head), of_spare(lane ? args.grad_v : args.grad_k)}};
}

// What the gradients' kernel needs of those.
struct SumMaps {
  CUtensorMap halves[2];
};

}  // namespace vsa::wgmma::one_pass
