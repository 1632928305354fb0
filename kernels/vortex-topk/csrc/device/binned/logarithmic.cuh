// Where a few scores dwarf the others, as after a softmax, equal bins would crowd those into one.
// These are equal in the scores' bits instead, and so nearly equal in their logarithms.
#pragma once

#include "device/aim.cuh"

namespace vortex_topk {

struct Logarithmic {
  Aim aim;

  TOPK_DEVICE float scaled(float score) const { return aim.scaled(height_of(score)); }

  // By one warp. It returns false if these bins would be crowded too.
  static TOPK_DEVICE bool store_aim(const Row<uint32_t>& row, Sample sample, Aim& aim) {
    sample.map(height_of);
    const auto [best, floor] = sample.store_aim(row, aim, kAimedBins);
    const bool is_high = sample.best() > fmaf(best - floor, 1.0f / 6, floor);
    return __popc(__ballot_sync(kAllLanes, is_high)) > kWarp / 2;
  }

 private:
  // Both zeros have the same, and NaN the greatest.
  static TOPK_DEVICE float height_of(float score) {
    return float(ordinal_of(canonical_fp32(__float_as_uint(score))));
  }
};

}  // namespace vortex_topk
