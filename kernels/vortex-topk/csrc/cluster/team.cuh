// The blocks of a cluster, searching one row together.
#pragma once

#include "cluster/exchange.cuh"
#include "device/search.cuh"

namespace vortex_topk {

constexpr uint32_t kBinVectors = kWindowBins / 4;

struct TeamShared {
  uint4 totals[kBinVectors];
  uint4 earlier[kBinVectors];
  uint64_t barriers[2];
};

class ClusterTeam : public Exchange {
 public:
  static constexpr bool kIsCluster = true;
  using Shared = TeamShared;

  TOPK_DEVICE ClusterTeam(TeamShared& shared, uint4* inboxes, uint32_t parts)
      : Exchange(shared.barriers, inboxes, __clusterRelativeBlockRank(), parts), shared_(shared) {}

  static TOPK_DEVICE uint32_t row() { return __clusterIdx().x; }

  // Adds up all the blocks' counts of a pass, and clears them. It starts and ends with a barrier.
  template <class Bits>
  TOPK_DEVICE Search next_search(Search search, Scratch& scratch) {
    __syncthreads();
    if (size() == 1) {
      narrow<Bits, kWindowBins, false>(search, scratch.bins, nullptr, &scratch.search);
      __syncthreads();
    } else {
      add_up(scratch);
      narrow<Bits, kWindowBins, true>(search, &shared_.totals[0].x, &shared_.earlier[0].x,
                                      &scratch.search);
    }
    clear_bins<kWindowBins>(scratch.bins);
    __syncthreads();
    return scratch.search;
  }

 private:
  // The time goes into moving the messages, so a count travels in 16 bits. One that saturates is
  // above k, and how far above makes no difference to the search.
  TOPK_DEVICE void add_up(const Scratch& scratch) {
    const auto pair = [](uint32_t low, uint32_t high) {
      return min(low, kMostCountedInAMessage) | min(high, kMostCountedInAMessage) << 16;
    };
    const uint2* counts = reinterpret_cast<const uint2*>(trade<kBinVectors / 2>([&](uint32_t v) {
      const uint4* bins = reinterpret_cast<const uint4*>(scratch.bins) + 2 * v;
      const uint4 a = bins[0], b = bins[1];
      return uint4{pair(a.x, a.y), pair(a.z, a.w), pair(b.x, b.y), pair(b.z, b.w)};
    }));
#pragma unroll 1
    for (uint32_t v = threadIdx.x; v < kBinVectors; v += blockDim.x) {
      uint4 total = {};
#pragma unroll 4
      for (uint32_t other = 0; other < size(); ++other) {
        if (other == index()) shared_.earlier[v] = total;
        const uint2 pairs = counts[other * kBinVectors + v];
        add_to(total, {pairs.x & 0xFFFF, pairs.x >> 16, pairs.y & 0xFFFF, pairs.y >> 16});
      }
      shared_.totals[v] = total;
    }
    __syncthreads();
  }

  TeamShared& shared_;
};

}  // namespace vortex_topk
