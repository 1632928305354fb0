// Turns the sums into the queries' gradient, and checks that they held enough bits.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/softmax.cuh"
#include "wgmma/one_pass/borrowed.cuh"
#include "wgmma/one_pass/query_stats.cuh"

namespace vsa::wgmma::one_pass {

// The most that the integers' rounding may add to a tile's relative error. Rounding the result to
// bf16 adds 2^-9.
constexpr float kLargestError = 0x1p-11f;

template <class T>
VSA_DEVICE void finish_tile(const Backward& args, const OnePass& scratch, const HeadSums& sums) {
  const OwnTile own(Head(sums.head, args.shape.heads), args.queries, blockIdx.x);
  int* const left_over = scratch.left_over + sums.head;
  const float scale = head_scale(scratch, sums.head);
  if (scale == 0.f) {
    if (own.index == 0 && threadIdx.x == 0) *left_over = 1;
    return;
  }

  Accumulator<kDim> grad_q;
  const int chunk = own.index * kWarps + warp_index();
#pragma unroll
  for (int i = 0; i < kDim / 2; i += 4) {
    const int4 four = sums.vector(chunk, i / 4);
    grad_q[i] = four.x, grad_q[i + 1] = four.y, grad_q[i + 2] = four.z, grad_q[i + 3] = four.w;
  }

  // Each tile of keys may round a sum, with a variance of 1/12. `surplus` is the squared error
  // allowed, less that.
  const uint32_t* row = selection_row(args.selection, args.queries, own.head, own.index);
  const float variance = (count_selected(args.selection, row) << args.keys.shift) / 12.f;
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
  // Its barrier also keeps the stores from sums that have not been read.
  if (sum_over_block(surplus) < 0.f && threadIdx.x == 0) atomicOr(left_over, 1);
  store_gradient<T, kDim>(args.grad_q, false, args.queries, own, grad_q, kScale<kDim>,
                          args.pooled_grad_q);
}

}  // namespace vsa::wgmma::one_pass
