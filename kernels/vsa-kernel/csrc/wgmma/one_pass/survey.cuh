// Finds what a head's gradients need first: the queries' statistics, and a bound on the sums.
//
// A team's idle warps do this for the next head of their lane. They have 24 registers, so a warp
// takes a chunk a few columns at a time.
#pragma once

#include "attention/active_queries.cuh"
#include "attention/softmax.cuh"
#include "wgmma/one_pass/fixed_point.cuh"
#include "wgmma/one_pass/query_stats.cuh"

namespace vsa::wgmma::one_pass {

// Calls `visit` with this thread's elements of a row, from two tensors.
template <class T, class Visit>
VSA_DEVICE void visit_row(const Rows& first, const Rows& second, const Head& head, int row,
                          Visit visit) {
  const uint4* const a = head.row<uint4>(first, row) + lane_index() % 4;
  const uint4* const b = head.row<uint4>(second, row) + lane_index() % 4;
#pragma unroll 1
  for (int group = 0; group < kDim / 8; group += 4) {
    const uint4 x = load_and_prefetch(a + group), y = load_and_prefetch(b + group);
    const uint32_t pairs[][2] = {{x.x, y.x}, {x.y, y.y}, {x.z, y.z}, {x.w, y.w}};
#pragma unroll
    for (const auto& pair : pairs) {
      const float2 of_first = unpack<T>(pair[0]), of_second = unpack<T>(pair[1]);
      visit(of_first.x, of_second.x);
      visit(of_first.y, of_second.y);
    }
  }
}

VSA_DEVICE bool is_valid(const Tiling& tiling, int row) {
  return row % kTileRows < valid_in_tile(tiling, row / kTileRows);
}

// Of a row's four threads. It is zero only for a row of zeros, however small the numbers are.
struct RowNorm {
  float squares = 0.f, magnitudes = 0.f;

  VSA_DEVICE void add(float x) {
    squares = fmaf(x, x, squares);
    magnitudes += fabsf(x);
  }

  VSA_DEVICE float value() const {
    const float padded = row_sum(squares) + kSmallestNorm * kSmallestNorm;
    return row_sum(magnitudes) == 0.f ? 0.f : padded * rsqrtf(padded);
  }
};

VSA_DEVICE uint32_t magnitude_bits(float x) { return __float_as_uint(x) & 0x7fffffff; }

VSA_DEVICE void raise(uint32_t& peak, uint32_t bits) {
  bits = __reduce_max_sync(kAllLanes, bits);
  if (lane_index() == 0) atomicMax(&peak, bits);
}

template <class T>
VSA_DEVICE void survey_key(const Backward& args, const OnePass& scratch, const Head& head,
                           int row) {
  uint32_t key_peak = 0;
  RowNorm norm;
  if (is_valid(args.keys, row)) {
    visit_row<T>(args.k, args.v, head, row, [&](float k, float v) {
      key_peak = max(key_peak, magnitude_bits(k));
      norm.add(v);
    });
  }
  raise(scratch.key_peaks[head.flat], key_peak);
  raise(scratch.value_peaks[head.flat], magnitude_bits(norm.value()));
}

template <class T>
VSA_DEVICE void survey_query(const Backward& args, const OnePass& scratch, const Head& head,
                             int row) {
  float dot = 0.f;
  RowNorm row_norm;
  if (is_valid(args.queries, row)) {
    visit_row<T>(args.fine, args.grad_out, head, row, [&](float out, float grad_out) {
      dot = fmaf(out, grad_out, dot);
      row_norm.add(grad_out);
    });
  }
  dot = row_sum(dot);
  const float norm = row_norm.value();
  note_active_chunk(args, head, row / kChunkRows, norm != 0.f);
  if (lane_index() % 4) return;

  const int64_t rows_before = int64_t{head.flat} * args.queries.tiles * kTileRows;
  const float shift = backward_shift<kDim>(args.lse[rows_before + row]);
  const bool has_gradient = norm > 0.f && shift != INFINITY;
  QueryStats::of(args, head)[row / kChunkRows].set(row % kChunkRows, shift, dot,
                                                   has_gradient ? __fdividef(1.f, norm) : 0.f);
  if ((is_large(shift) && shift != INFINITY) || !(norm <= kLargestNorm)) {
    atomicMax(scratch.key_peaks + head.flat, magnitude_bits(INFINITY));
  }
}

// One of `warps` warps that share the keys and the queries from row `first` to `end`.
template <class T>
VSA_DEVICE void survey(const Backward& args, const OnePass& scratch, int flat_head, int first,
                       int end, int warp, int warps) {
  constexpr int kRowsAtOnce = kWarpSize / 4;
  const Head head(flat_head, args.shape.heads);
  first += warp * kRowsAtOnce + lane_index() / 4;
#pragma unroll 1
  for (int row = first; row < min(end, args.keys.tiles * kTileRows); row += warps * kRowsAtOnce) {
    survey_key<T>(args, scratch, head, row);
    if (row < args.queries.tiles * kTileRows) survey_query<T>(args, scratch, head, row);
  }
}

}  // namespace vsa::wgmma::one_pass
