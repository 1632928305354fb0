// Sums over the valid tokens of each block: the means of the coarse branch, and the gradient of
// its gated output. One warp takes one block.
#include <algorithm>

#include "device/block_lane.cuh"
#include "device/grid.cuh"

namespace vsa {
namespace {

template <class T, int kDim>
__global__ void __launch_bounds__(kThreads)
    pool_kernel(Shape shape, const __grid_constant__ Poolings poolings) {
  using Lane = BlockLane<kDim>;
  constexpr int kInFlight = 8;
  const auto [tiling, x, means, tiled] = poolings.of[blockIdx.y];
  if (global_warp_index() >= pooled_row_count(shape, tiling)) return;
  const Lane lane(shape, tiling);
  const int end = tiled.data ? lane.rows : lane.valid;
  Columns<T> sum;
  for (int row = lane.first_row; row < end; row += kInFlight * Lane::kRowsAtOnce) {
    uint4 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      loaded[i] = lane.load_or_zero(x, row + i * Lane::kRowsAtOnce);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      sum += Columns<T>::from(loaded[i]);
      if (tiled.data) lane.store(tiled, row + i * Lane::kRowsAtOnce, loaded[i]);
    }
  }
  lane.store_mean(means, sum);
}

// grad_gate = grad_out * coarse[block], and grad_coarse = the block's sum of grad_out * gate.
template <class T, int kDim>
__global__ void __launch_bounds__(kThreads)
    gate_backward_kernel(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                         Rows grad_coarse, Rows grad_gate) {
  using Lane = BlockLane<kDim>;
  constexpr int kInFlight = 4;
  const Lane lane(shape, tiling);
  const auto block_out = Columns<T>::from(*lane.pooled(coarse));
  const uint32_t ones = pack<T>(1.f, 1.f);
  Columns<T> sum;
  for (int row = lane.first_row; row < lane.rows; row += kInFlight * Lane::kRowsAtOnce) {
    uint4 grads[kInFlight], gates[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int token = row + i * Lane::kRowsAtOnce;
      grads[i] = lane.load_or_zero(grad_out, token);
      gates[i] = gate.data ? lane.load_or_zero(gate, token) : uint4{ones, ones, ones, ones};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const auto grad = Columns<T>::from(grads[i]);
      sum += grad * Columns<T>::from(gates[i]);
      if (grad_gate.data) {
        lane.store(grad_gate, row + i * Lane::kRowsAtOnce, (grad * block_out).packed());
      }
    }
  }
  sum = lane.total(sum);
  if (lane.first_row == 0) sum.store_fp32(lane.template pooled<float4, 2>(grad_coarse));
}

}  // namespace

void pool(Shape shape, const Poolings& poolings, cudaStream_t stream) {
  const auto& [queries, keys, values] = poolings.of;
  const int64_t rows =
      std::max(pooled_row_count(shape, queries.tiling), pooled_row_count(shape, keys.tiling));
  const Grid grid = {rows / kWarps, 0, kThreads, keys.x.data ? 3 : 1};
  with_element_and_dim(shape, [&](auto element, auto dim) {
    launch(pool_kernel<typename decltype(element)::type, decltype(dim)::value>, grid, stream, shape,
           poolings);
  });
}

void gate_backward(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                   Rows grad_coarse, Rows grad_gate, cudaStream_t stream) {
  with_element_and_dim(shape, [&](auto element, auto dim) {
    launch_warps(gate_backward_kernel<typename decltype(element)::type, decltype(dim)::value>,
                 pooled_row_count(shape, tiling), stream, shape, tiling, grad_out, coarse, gate,
                 grad_coarse, grad_gate);
  });
}

}  // namespace vsa
