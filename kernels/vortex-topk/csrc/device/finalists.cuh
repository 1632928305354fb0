// The few scores in the k-th's bin are finalists, and are ranked against each other.
#pragma once

#include "device/search.cuh"

namespace vortex_topk {

// Its key above a name, which orders those that tie.
TOPK_DEVICE uint64_t finalist_of(float score, uint32_t name) {
  return uint64_t(key_of_canonical(canonical_fp32(__float_as_uint(score)))) << 32 | name;
}

// The pool has padding after them.
template <uint32_t kMost>
struct alignas(16) Finalists {
  uint64_t pool[kMost];
  uint32_t count;  // that this block has entered

  // A thread clears one, and a barrier must follow.
  TOPK_DEVICE void clear() {
    if (threadIdx.x < kMost) pool[threadIdx.x] = ~uint64_t(0);
    if (threadIdx.x == 0) count = 0;
  }

  // An addition would be merged within the warp, which takes longer than the few that there are.
  TOPK_DEVICE uint64_t* take_place() { return pool + atomicInc(&count, kMost); }

  // A place for each bit of a byte. It returns the first's shared address. The shift adds nothing,
  // but keeps this addition from being merged too.
  TOPK_DEVICE uint32_t take_places(uint32_t mask) {
    return shared_address(pool + atomicAdd(&count + (mask >> 16), __popc(mask)));
  }

  static TOPK_DEVICE bool needs_warp(uint32_t warp, uint32_t size) {
    return warp * (kWarp / kLanes) < size;
  }

  // Calls judge(name, rank) for each of the first `size`, and for some padding, which ranks last.
  template <class F>
  TOPK_DEVICE void rank(uint32_t size, uint32_t warp, F judge) const {
    constexpr uint32_t kPairs = 4, kStep = 2 * kPairs * kLanes;
    static_assert(kMost % kStep == 0);
#pragma unroll 1
    for (; needs_warp(warp, size); warp += warp_count()) {
      const uint64_t own = pool[warp * (kWarp / kLanes) + lane_index() / kLanes];
      const ulonglong2* others = reinterpret_cast<const ulonglong2*>(pool) + lane_index() % kLanes;
      uint32_t rank = 0;  // negated, at first
#pragma unroll 1
      for (uint32_t done = 0; done < size; done += kStep, others += kStep / 2) {
#pragma unroll
        for (uint32_t i = 0; i < kPairs; ++i) {
          const ulonglong2 pair = others[i * kLanes];
          decrement_if_below(rank, pair.x, own), decrement_if_below(rank, pair.y, own);
        }
      }
      rank = -rank;
#pragma unroll
      for (uint32_t step = 1; step < kLanes; step *= 2) {
        rank += __shfl_xor_sync(kAllLanes, rank, step);
      }
      if (lane_index() % kLanes == 0) judge(uint32_t(own), rank);
    }
  }

 private:
  static constexpr uint32_t kLanes = 4;  // that count those who beat one finalist
};

// A lane's eight of the bins' running totals, in 16 bits. None exceeds `most`.
TOPK_DEVICE uint4 running_totals(const uint32_t* bins, uint32_t most = ~0u) {
  static_assert(kAimedBins == kWarp * 8);
  const uint4* const own = reinterpret_cast<const uint4*>(bins) + 2 * lane_index();
  const uint4 a = own[0], b = own[1];
  const uint32_t in_lane = sum_of(a) + sum_of(b);
  uint32_t total = warp_inclusive_sum(in_lane) - in_lane;
  const auto next_pair = [&](uint32_t first, uint32_t second) {
    total += first + second;
    return __byte_perm(min(total - second, most), min(total, most), 0x5410);
  };
  return {next_pair(a.x, a.y), next_pair(a.z, a.w), next_pair(b.x, b.y), next_pair(b.z, b.w)};
}

}  // namespace vortex_topk
