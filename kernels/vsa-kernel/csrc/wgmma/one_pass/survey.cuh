// What comes before the gradients: choosing the heads, and bounding their sums.
#pragma once

#include "attention/backward_queries.cuh"
#include "wgmma/one_pass/borrowed.cuh"
#include "wgmma/one_pass/pair_selection.cuh"
#include "wgmma/one_pass/query_stats.cuh"

namespace vsa::wgmma::one_pass {

// Measured times, in hundredths of what the two other kernels take when one tile meets another.
constexpr int kSharedCost = 163;  // both members meet a tile
constexpr int kLoneCost = 110;    // one does, while the other meets another
constexpr int kWaitingCost = 15;  // more, if the other has none left
constexpr int kPairCost = 600;    // the kernels before and after, and a team's start and end

// One thread block a head, and one sampled pair of tiles a thread.
__global__ void choose_heads_kernel(const __grid_constant__ Backward args, const OnePass scratch) {
  const Head head(blockIdx.x, args.shape.heads);
  const PairSelection selection(args, head, threadIdx.x * pairs_in_head(args) / kThreads);
  int both = 0, first = 0, second = 0;
  for (int word = 0; word < args.transposed.words; ++word) {
    both += __popc(selection.word(kBoth, word)) << args.queries.shift;
    first += __popc(selection.word(kFirst, word)) << args.queries.shift;
    second += __popc(selection.word(kSecond, word)) << args.queries.shift;
  }
  const int cost = kPairCost + both * kSharedCost + (first + second) * kLoneCost +
                   abs(first - second) * kWaitingCost;
  const bool gains = sum_over_block(100 * (2 * both + first + second) - cost) > 0.f;
  if (threadIdx.x > 0 || (gains && head.flat != spare_head(args))) return;
  scratch.skipped[head.flat] = 1;
  scratch.left_over[head.flat] = !spare_goes_first(args);
}

// As load_operand, in fewer loads, but with the columns in another order.
VSA_DEVICE void load_shuffled(Operand<kDim>& operand, const Rows& rows, const OwnTile& own) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const uint4* vectors = own.pairs<uint4>(rows, which);
#pragma unroll
    for (int group = 0; group < kDim / 8; group += 4) {
      const uint4 vector = own.has_row(which) ? __ldg(vectors + group) : uint4{};
      uint32_t* const pairs = operand + 2 * group + which;
      pairs[0] = vector.x, pairs[2] = vector.y, pairs[4] = vector.z, pairs[6] = vector.w;
    }
  }
}

// It is zero only for a row of zeros, however small the numbers are.
template <class T>
VSA_DEVICE float row_norm(const Operand<kDim>& rows, int which) {
  float squares = 0.f, magnitudes = 0.f;
#pragma unroll
  for (int pair = which; pair < kDim / 4; pair += 2) {
    const float2 x = unpack<T>(rows[pair]);
    squares = fmaf(x.x, x.x, fmaf(x.y, x.y, squares));
    magnitudes += fabsf(x.x) + fabsf(x.y);
  }
  const float norm = sqrtf(row_sum(squares) + kSmallestNorm * kSmallestNorm);
  return row_sum(magnitudes) == 0.f ? 0.f : norm;
}

VSA_DEVICE uint32_t magnitude_bits(float x) { return __float_as_uint(x) & 0x7fffffff; }

VSA_DEVICE void raise(uint32_t& peak, uint32_t bits) {
  bits = __reduce_max_sync(kAllLanes, bits);
  if (lane_index() == 0) atomicMax(&peak, bits);
}

template <class T>
VSA_DEVICE void survey_keys(const Backward& args, const OwnTile& own, const OnePass& scratch) {
  Operand<kDim> k, v;
  load_shuffled(k, args.k, own);
  load_shuffled(v, args.v, own);
  uint32_t key_peak = 0;
#pragma unroll
  for (uint32_t pair : k) {
    const float2 x = unpack<T>(pair);
    key_peak = max(key_peak, max(magnitude_bits(x.x), magnitude_bits(x.y)));
  }
  raise(scratch.key_peaks[own.head.flat], key_peak);
  raise(scratch.value_peaks[own.head.flat],
        max(magnitude_bits(row_norm<T>(v, 0)), magnitude_bits(row_norm<T>(v, 1))));
}

template <class T>
VSA_DEVICE void survey_queries(const Backward& args, const OwnTile& own, const OnePass& scratch) {
  Operand<kDim> out, grad_out;
  load_shuffled(out, args.fine, own);
  load_shuffled(grad_out, args.grad_out, own);
  const RowStats<T, kDim> stats(args, own, out, grad_out);
  note_active_queries<kDim>(args, own, grad_out);
  QueryStats& chunk = QueryStats::of(args, own.head)[own.index * kWarps + warp_index()];
  bool is_out_of_range = stats.has_large();
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const float norm = row_norm<T>(grad_out, which);
    is_out_of_range |= !(norm <= kLargestNorm);
    const bool has_gradient = norm > 0.f && stats.shifts.values[which] != INFINITY;
    if (lane_index() % 4 == 0) {
      chunk.set(which, stats.shifts.values[which], stats.dots.values[which],
                has_gradient ? __frcp_rn(norm) : 0.f);
    }
  }
  if (is_out_of_range) atomicMax(scratch.key_peaks + own.head.flat, magnitude_bits(INFINITY));
}

}  // namespace vsa::wgmma::one_pass
