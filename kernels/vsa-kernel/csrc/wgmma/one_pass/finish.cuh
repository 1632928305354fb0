// Turns the sums into the queries' gradient, and checks that they held enough bits.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/softmax.cuh"
#include "wgmma/one_pass/fixed_point.cuh"
#include "wgmma/one_pass/query_stats.cuh"

namespace vsa::wgmma::one_pass {

// The most that the integers' rounding may add to a tile's relative error. Rounding the result to
// bf16 adds 2^-9.
constexpr float kLargestError = 0x1p-11f;

// How many times a sum of this tile may have been rounded.
VSA_DEVICE int roundings(const Backward& args, const OwnTile& own) {
  const int64_t blocks_before = int64_t{own.head.flat} * args.queries.tiles >> args.queries.shift;
  const uint32_t* bits = args.selection.bits + (blocks_before + own.block) * args.selection.words;
  int blocks = 0;
  for (int word = lane_index(); word < args.selection.words; word += kWarpSize) {
    blocks += __popc(__ldg(bits + word));
  }
  return __reduce_add_sync(kAllLanes, blocks) << args.keys.shift;
}

VSA_DEVICE float sum_over_block(float value) {
  __shared__ float sums[kWarps];
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  if (lane_index() == 0) sums[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  return sums[0] + sums[1] + sums[2] + sums[3];
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    finish_kernel(const __grid_constant__ Backward args, const __grid_constant__ Batch batch) {
  const OwnTile own(batch.head(args, args.queries.tiles), args.queries,
                    blockIdx.x % args.queries.tiles);
  int* const left_over = batch.scratch.left_over + own.head.flat;
  const float scale = head_scale(batch.scratch.surveys[own.head.flat]);
  if (scale == 0.f) {
    if (own.index == 0 && threadIdx.x == 0) *left_over = 1;
    return;
  }

  Accumulator<kDim> grad_q;
  const int chunk = own.index * kWarps + warp_index();
  auto& sums = batch.sums_of(args, own.head)[chunk];
#pragma unroll
  for (int i = 0; i < kDim / 2; i += 4) {
    const int4 four = sums.vectors[i / 4][lane_index()];
    grad_q[i] = four.x, grad_q[i + 1] = four.y, grad_q[i + 2] = four.z, grad_q[i + 3] = four.w;
  }
  for (auto& vector : sums.vectors) vector[lane_index()] = {};  // for the lane's next heads

  // Each rounding has a variance of 1/12. `surplus` is the squared error allowed, less that.
  const float variance = roundings(args, own) / 12.f;
  float surplus = 0.f;
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const float inverse_norm = QueryStats::of(args, own.head)[chunk].inverse_norm(which);
    const float norm = inverse_norm > 0.f ? __frcp_rn(inverse_norm) : 0.f;
    const float unit = norm * __frcp_rn(scale);
    float squares = 0.f;
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) {
      if (i / 2 % 2 != which) continue;
      squares = fmaf(grad_q[i], grad_q[i], squares);
      grad_q[i] *= unit;
    }
    surplus += norm * norm * (squares * (kLargestError * kLargestError) - variance * (kDim / 4));
  }
  if (sum_over_block(surplus) < 0.f && threadIdx.x == 0) atomicOr(left_over, 1);
  store_gradient<T, kDim>(args.grad_q, false, args.queries, own, grad_q, kScale<kDim>,
                          args.pooled_grad_q);
}

}  // namespace vsa::wgmma::one_pass
