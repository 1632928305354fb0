// Adds to the output what FP8 clipped from the values of loud tokens. Scales wide enough for those
// would leave no bits for the other tokens.
#pragma once

#include "attention/selection.cuh"
#include "wgmma/eight_bit/queries.cuh"
#include "wgmma/eight_bit/scales.cuh"

namespace vsa::wgmma::eight_bit {

// Calls `visit(position)` for each loud token that a tile selected, in order, in a whole warp.
template <class Visit>
VSA_DEVICE void for_each_loud_token(const Forward& args, const Quantised& copy, const OwnTile& own,
                                    Visit visit) {
  const uint32_t* selected = selection_row(args.selection, args.queries, own.head, own.index);
  const uint64_t* marks =
      reinterpret_cast<const uint64_t*>(copy.loud) + int64_t{own.head.flat} * args.keys.tiles;
  for (int first = 0; first < args.keys.tiles; first += kWarpSize) {
    const int tile = min(first + lane_index(), args.keys.tiles - 1);
    const int block = tile >> args.keys.shift, valid = valid_in_tile(args.keys, tile);
    const bool counts = tile == first + lane_index() && valid > 0 &&
                        __ldg(selected + block / kWordBits) >> block % kWordBits & 1;
    const uint64_t loud = counts ? __ldg(marks + tile) & UINT64_MAX >> (kTileRows - valid) : 0;
    for (uint32_t lanes = __ballot_sync(kAllLanes, loud != 0); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      for (uint64_t rows = __shfl_sync(kAllLanes, loud, lane); rows; rows &= rows - 1) {
        visit((first + lane) * kTileRows + __ffsll(rows) - 1);
      }
    }
  }
}

// The product of one of this thread's queries and a key, as the tensor cores had it.
VSA_DEVICE float int8_score(const QueryStorage& queries, int row, const Quantised& copy,
                            int64_t flat_key) {
  const int in_chunk = flat_key % kChunkRows;
  const int64_t chunk = flat_key - in_chunk;
  int sum = 0;
#pragma unroll
  for (int i = 0; i < kOwnVectors; ++i) {
    const auto* query = queries.bytes + int8_offset(fragment_row(row), fragment_vector(i));
    const auto* key = copy.keys + chunk * kDim + int8_offset(in_chunk, fragment_vector(i));
    const int2 a = *reinterpret_cast<const int2*>(query);
    const int2 b = __ldg(reinterpret_cast<const int2*>(key));
    sum = __dp4a(a.x, b.x, __dp4a(a.y, b.y, sum));
  }
  return row_sum(sum) * __ldg(copy.key_scales + chunk / kKeysInScale + in_chunk % 8 / 2);
}

template <class T>
VSA_DEVICE void add_loud_values(const Forward& args, const Quantised& copy, const OwnTile& own,
                                QueryStorage& queries) {
  const HeadScales& scales = copy.scales[own.head.flat];
  bool meets_one = false;
  for_each_loud_token(args, copy, own, [&](int) { meets_one = true; });
  if (!meets_one) return;

  float query_scales[2], shifts[2];
  Queries<T>(args.q, own).quantise(queries, scales, query_scales);
  __syncwarp();
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float lse = args.lse[own.flat_row(args.queries, row)];
    shifts[row] = (lse - queries.offsets[fragment_row(row)]) * kScaleLog2<kDim>;
  }

  Columns<T> sums[2][kOwnVectors];
  for_each_loud_token(args, copy, own, [&](int position) {
    const int64_t flat_key = int64_t{own.head.flat} * args.keys.tiles * kTileRows + position;
    float weights[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float logit = int8_score(queries, row, copy, flat_key) * query_scales[row];
      weights[row] = fast_exp2(fminf(logit - shifts[row], 0.f));
    }
    const uint4* token = own.head.token<uint4>(args.v, position);
#pragma unroll
    for (int i = 0; i < kOwnVectors; ++i) {
      const auto value = Columns<T>::from(__ldg(token + fragment_vector(i)));
      const auto limits = Columns<T>::from(scales.value_limits + 8 * fragment_vector(i));
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        const float x = value.values[c];
        const float rest = copysignf(fmaxf(fabsf(x) - limits.values[c], 0.f), x);
#pragma unroll
        for (int row = 0; row < 2; ++row) sums[row][i].values[c] += weights[row] * rest;
      }
    }
  });

#pragma unroll
  for (int row = 0; row < 2; ++row) {
    if (!own.has_row(row)) continue;
    uint4* out = own.pairs<uint4>(args.out, row);
#pragma unroll
    for (int i = 0; i < kOwnVectors; ++i) sums[row][i] += Columns<T>::from(out[4 * i]);
#pragma unroll
    for (int i = 0; i < kOwnVectors; ++i) out[4 * i] = sums[row][i].packed();
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    loud_values_kernel(const __grid_constant__ Forward args, const __grid_constant__ Quantised copy,
                       int blocks_per_head) {
  __shared__ QueryStorage queries;  // each warp uses only its own rows
  const Head head(blockIdx.x / blocks_per_head, args.shape.heads);
  const HeadScales& scales = copy.scales[head.flat];
  if (scales.loud_tokens == 0 || has_too_many_loud(scales, args.keys)) return;
  for (int tile = blockIdx.x % blocks_per_head; tile < args.queries.tiles;
       tile += blocks_per_head) {
    add_loud_values<T>(args, copy, {head, args.queries, tile}, queries);
    __syncwarp();
  }
}

}  // namespace vsa::wgmma::eight_bit
