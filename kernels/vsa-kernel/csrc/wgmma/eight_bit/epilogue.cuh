// Writes the output, with the coarse branch added, and the `lse`.
#pragma once

#include "wgmma/eight_bit/queries.cuh"
#include "wgmma/eight_bit/softmax.cuh"

namespace vsa::wgmma::eight_bit {

template <class T>
VSA_DEVICE void store_output(const Forward& args, const OwnTile& own, const Totals& totals,
                             const float* value_limits) {
  const uint32_t one = pack<T>(1.f, 1.f);
  const uint4* coarse = own.pooled_pairs<uint4>(args.coarse);

  // All loads come before the first store, or each would wait for the store before it.
  uint4 results[2][kOwnVectors];
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const uint4* gate = own.pairs<uint4>(args.gate, row);
#pragma unroll
    for (int i = 0; i < kOwnVectors; ++i) {
      const bool gated = args.gate.data && own.has_row(row);
      results[row][i] = gated ? __ldg(gate + 4 * i) : uint4{one, one, one, one};
    }
  }
#pragma unroll
  for (int i = 0; i < kOwnVectors; ++i) {
    const auto added = Columns<T>::from(args.coarse.data ? __ldg(coarse + 4 * i) : uint4{});
    const auto limits = Columns<T>::from(value_limits + 8 * fragment_vector(i));
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      auto sum = totals.average<T>(row, i) * limits;
      sum += added * Columns<T>::from(results[row][i]);
      results[row][i] = own.has_row(row) ? sum.packed() : uint4{};
    }
  }
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    if (args.out.order && !own.has_row(row)) continue;
    uint4* out = own.pairs<uint4>(args.out, row);
#pragma unroll
    for (int i = 0; i < kOwnVectors; ++i) out[4 * i] = results[row][i];
  }
}

VSA_DEVICE void store_lse(const Forward& args, const OwnTile& own, const Totals& totals,
                          const QueryStorage& queries) {
  if (lane_index() % 4) return;
#pragma unroll
  for (int row = 0; row < 2; ++row) {
    const float lse = totals.lse(row) + queries.offsets[fragment_row(row)];
    args.lse[own.flat_row(args.queries, row)] = own.has_row(row) ? lse : -INFINITY;
  }
}

}  // namespace vsa::wgmma::eight_bit
