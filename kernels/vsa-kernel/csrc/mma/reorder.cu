// Moves tokens between raster order and padded tiles. One warp takes one token, with all its heads.
#include "device/addressing.cuh"
#include "device/grid.cuh"

namespace vsa {
namespace {

template <bool kToTiles>
__global__ void __launch_bounds__(kThreads) reorder_kernel(Shape shape, Rows raster, Rows tiled) {
  constexpr int kInFlight = 6;
  // A tiled length is a multiple of kWarps, so no warp is left over.
  const int blocks_per_batch = tiled.length / kWarps;
  const int batch = blockIdx.x / blocks_per_batch;
  const int position = blockIdx.x % blocks_per_batch * kWarps + warp_index();
  const int64_t token = __ldg(raster.order + position);
  const bool is_padding = token < 0 || token >= raster.length;
  if (is_padding && !kToTiles) return;

  const Head first_head(batch * shape.heads, shape.heads);
  uint4* const in_raster = first_head.row<uint4>(raster, is_padding ? 0 : token);
  uint4* const in_tiles = first_head.row<uint4>(tiled, position);
  const uint4* const source = kToTiles ? in_raster : in_tiles;
  uint4* const destination = kToTiles ? in_tiles : in_raster;
  const unsigned per_head = shape.dim / 8, vectors = shape.heads * per_head;
  const auto offset = [&](const Rows& rows, unsigned vector) {
    return vector / per_head * (rows.head_stride / 8) + vector % per_head;
  };

  for (unsigned first = lane_index(); first < vectors; first += kInFlight * kWarpSize) {
    uint4 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const unsigned vector = first + i * kWarpSize;
      const uint4* from = source + offset(kToTiles ? raster : tiled, vector);
      loaded[i] = vector < vectors && !is_padding ? __ldg(from) : uint4{};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const unsigned vector = first + i * kWarpSize;
      if (vector < vectors) destination[offset(kToTiles ? tiled : raster, vector)] = loaded[i];
    }
  }
}

__global__ void order_kernel(const int64_t* partition, const int64_t* non_pad, int tokens,
                             int64_t* order, int length) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < tokens && uint64_t(non_pad[i]) < length) order[non_pad[i]] = partition[i];
}

}  // namespace

void order_tokens(const int64_t* partition, const int64_t* non_pad, int tokens, int64_t* order,
                  int length, cudaStream_t stream) {
  kernels::check_cuda(cudaMemsetAsync(order, -1, length * sizeof(int64_t), stream),
                      "clearing the tokens' order");
  launch(order_kernel, {(tokens + kThreads - 1) / kThreads}, stream, partition, non_pad, tokens,
         order, length);
}

void tile(Shape shape, Rows raster, Rows tiled, cudaStream_t stream) {
  launch_warps(reorder_kernel<true>, int64_t{shape.batch} * tiled.length, stream, shape, raster,
               tiled);
}

void untile(Shape shape, Rows tiled, Rows raster, cudaStream_t stream) {
  launch_warps(reorder_kernel<false>, int64_t{shape.batch} * tiled.length, stream, shape, raster,
               tiled);
}

}  // namespace vsa
