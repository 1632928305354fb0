// The blocks of a cluster, binning one window together. They trade twice, as in exchange.cuh: their
// running totals, and then their finalists. A block receives all that it is sent before it leaves.
#pragma once

#include "cluster/exchange.cuh"
#include "device/binned/long_row.cuh"

namespace vortex_topk {

class ClusterCrew {
 public:
  TOPK_DEVICE ClusterCrew(uint64_t* barriers, bool has_met = false)
      : barriers_(barriers), part_(__clusterRelativeBlockRank()), has_met_(has_met) {}

  static TOPK_DEVICE uint32_t row(const PlainWindows& call) {
    return __umulhi(blockIdx.x, call.reciprocal_of_parts);
  }
  TOPK_DEVICE uint32_t index() const { return part_; }
  TOPK_DEVICE bool is_shared() const { return is_shared_; }

  // By one thread.
  TOPK_DEVICE void prepare() const { prepare_barrier_pair(barriers_); }

  TOPK_DEVICE void cover(const Window& window) {
    is_shared_ = window.count > window.call.longest_unshared;
  }

  // Blocks meet once, to say that they can receive. One that read a stale length may be in another
  // way than the rest, so each must meet them or leave.
  TOPK_DEVICE void meet() {
    if (!has_met_) cluster_arrive(), cluster_wait();
    has_met_ = true;
  }

  // Zeros stand for the totals of blocks that the cluster lacks. A barrier must follow.
  TOPK_DEVICE void clear_unsent(const Window& window, BinnedShared& shared) const {
    static_assert(sizeof(shared.totals) == kBinnedThreads * sizeof(uint4));
    if (window.warp >= window.call.parts) reinterpret_cast<uint4*>(shared.totals)[threadIdx.x] = {};
  }

  TOPK_DEVICE void find_kth(const Window& window, BinnedShared& shared) const {
    if (!is_shared_) return LoneCrew(barriers_).find_kth(window, shared);
    const uint32_t k = window.call.k, parts = window.call.parts;
    if (window.warp >= parts) return;
    // Cut off there, totals can be added in pairs, and a bin that passes it still shows as crowded.
    static_assert((kMostBinnedCandidates + 1) * kMaxClusterBlocks <= 0xFFFF);
    uint4* const inbox = reinterpret_cast<uint4*>(shared.totals) + lane_index();
    store_in_block(window.warp, inbox + part_ * kWarp,
                   running_totals(shared.bins, k + kMostBinnedFinalists + 1), barriers_);
    if (window.warp > 0) return;

    expect(0, parts * sizeof(shared.totals[0]));
    kernels::wait_barrier(shared_address(barriers_), 0);
    uint4 sum = {};
#pragma unroll
    for (uint32_t part = 0; part < kMaxClusterBlocks; ++part) {
      if (part == kPortableClusterBlocks && parts <= part) break;
      add_to(sum, inbox[part * kWarp]);
    }
    const auto below = [ks = pair_of(k)](uint32_t pair) {
      return __vminu2(ks - __vminu2(pair, ks), pair_of(1));
    };
    const uint32_t in_lane = below(sum.x) + below(sum.y) + below(sum.z) + below(sum.w);
    const uint32_t bin = warp_sum(__dp2a_lo(in_lane, 0x0101u, 0u));
    const uint16_t* const totals = shared.totals[lane_index() % kMaxClusterBlocks] + bin;
    const uint32_t pair = lane_index() < parts ? (bin ? totals[-1] : 0) | totals[0] << 16 : 0;
    const uint32_t all = warp_sum(pair), earlier = warp_sum(lane_index() < part_ ? pair : 0);
    const uint32_t before = all & 0xFFFF, count = (all >> 16) - before;
    if (lane_index() == 0) shared.kth = {bin, count, k - before, earlier};
    expect(1, count <= kMostBinnedFinalists ? count * sizeof(uint64_t) : 0);
  }

  TOPK_DEVICE void enter(const Window& window, uint64_t* place, uint64_t finalist) const {
    if (!is_shared_) {
      *place = finalist;
      return;
    }
    store_in_blocks(window.call.parts, place, finalist, barriers_ + 1);
  }

  TOPK_DEVICE void await_finalists(bool reads_them) const {
    if (!is_shared_) return __syncthreads();
    if (reads_them) kernels::wait_barrier(shared_address(barriers_ + 1), 0);
  }

 private:
  TOPK_DEVICE void expect(int round, uint32_t bytes) const {
    if (lane_index() == 0) kernels::arrive_expecting(shared_address(barriers_ + round), bytes);
  }

  uint64_t* barriers_;
  uint32_t part_;
  bool has_met_;
  bool is_shared_ = false;
};

}  // namespace vortex_topk
