// The team that selects from a row, when it is a single block. cluster/team.cuh has the other kind.
#pragma once

#include "device/search.cuh"

namespace vortex_topk {

struct LoneBlock {
  static constexpr bool kIsCluster = false;
  struct Shared {};

  LoneBlock() = default;
  TOPK_DEVICE LoneBlock(Shared&, uint4*, uint32_t) {}

  static TOPK_DEVICE uint32_t row() { return blockIdx.x; }
  TOPK_DEVICE uint32_t index() const { return 0; }
  TOPK_DEVICE uint32_t size() const { return 1; }
  TOPK_DEVICE void shrink_to(uint32_t) {}
  TOPK_DEVICE void open() {}
  TOPK_DEVICE void close() {}
  TOPK_DEVICE void wait_until_all_closed() {}

  // Reads the counts of a pass, and clears them.
  template <class Bits>
  TOPK_DEVICE Search next_search(Search search, Scratch& scratch) {
    __syncthreads();
    narrow<Bits, kWindowBins, false>(search, scratch.bins, nullptr, &scratch.search);
    __syncthreads();
    clear_bins<kWindowBins>(scratch.bins);
    return scratch.search;
  }
};

}  // namespace vortex_topk
