// Writes accumulators out, adding the coarse branch on the way so that it costs no extra pass.
#pragma once

#include "attention/tile.cuh"

namespace vsa {

// What is added to every row of a block: pooled[block] * weight * gate[row].
// Without `pooled` nothing is added; without `gate` it counts as 1.
struct BlockTerm {
  Rows pooled;
  float weight;
  Rows gate;
};

// Trades a thread's pair of each of four column groups for all four pairs of one group, so that a
// store fills whole sectors.
VSA_DEVICE uint4 gather_group(uint32_t* pairs) {
#pragma unroll
  for (int distance = 1; distance < 4; distance *= 2) {
    const bool is_upper = lane_index() & distance;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if (low & distance) continue;
      uint32_t &first = pairs[low], &second = pairs[low + distance];
      const uint32_t received = __shfl_xor_sync(kAllLanes, is_upper ? first : second, distance);
      first = is_upper ? received : first;
      second = is_upper ? second : received;
    }
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

// Stores values * scales[row] + term in valid rows, and zeros in padding, if there is any.
template <class T, int kDim, class PooledPair = uint32_t>
VSA_DEVICE void store_rows(const Rows& destination, const OwnTile& tile,
                           const Accumulator<kDim>& values, const float (&scales)[2],
                           const BlockTerm& term) {
  constexpr int kGroups = kDim / 8;
  const PooledPair* pooled = tile.pooled_pairs<PooledPair>(term.pooled);
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    // All loads come before the first store, or each would wait for the store before it.
    const bool gated = term.gate.data && tile.has_row(which);
    const uint32_t* gate = tile.pairs(term.gate, which);
    uint4* vectors = tile.pairs<uint4>(destination, which);
    uint32_t results[kGroups];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const float2 added = unpack<T>(term.pooled.data ? __ldg(pooled + 4 * group) : PooledPair{});
      const float2 factor = unpack<T>(gated ? __ldg(gate + 4 * group) : pack<T>(1.f, 1.f));
      const float* pair = values + 4 * group + 2 * which;
      results[group] = pack<T>(fmaf(pair[0], scales[which], added.x * term.weight * factor.x),
                               fmaf(pair[1], scales[which], added.y * term.weight * factor.y));
    }
#pragma unroll
    for (int group = 0; group < kGroups; group += 4) {
      const uint4 vector = gather_group(results + group);
      if (tile.has_row(which)) {
        vectors[group] = vector;
      } else if (!destination.order) {
        vectors[group] = {};
      }
    }
  }
}

template <int kDim>
VSA_DEVICE void store_fp32_rows(const Rows& destination, const OwnTile& tile,
                                const Accumulator<kDim>& values, float scale) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    float2* pairs = tile.pairs<float2>(destination, which);
#pragma unroll
    for (int group = 0; group < kDim / 8; ++group) {
      const float* pair = values + 4 * group + 2 * which;
      pairs[4 * group] = tile.has_row(which) ? float2{pair[0] * scale, pair[1] * scale} : float2{};
    }
  }
}

// Stores a gradient, with each valid token's share of the gradient of its block's mean.
template <class T, int kDim>
VSA_DEVICE void store_gradient(const Rows& destination, bool as_fp32, const Tiling& tiling,
                               const OwnTile& tile, const Accumulator<kDim>& values, float scale,
                               const Rows& pooled_gradient) {
  if (as_fp32) return store_fp32_rows<kDim>(destination, tile, values, scale);
  const float share = __frcp_rn(max(valid_in_block(tiling, tile.block), 1));
  store_rows<T, kDim, float2>(destination, tile, values, {scale, scale},
                              {pooled_gradient, share, {}});
}

}  // namespace vsa
