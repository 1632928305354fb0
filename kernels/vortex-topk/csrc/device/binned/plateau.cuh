// A score that much of a row has, as under a mask or after a ReLU, gets a bin to itself. If the
// k-th lies there, position alone decides.
#pragma once

#include "device/aim.cuh"

namespace vortex_topk {

// What a row's sample calls for. `crowded` is for a row that no kind of bins suits.
enum class Bins : uint32_t { equal, plateau, logarithmic, crowded };

struct Plateau {
  static constexpr uint32_t kBin = kAimedBins - 2;  // all that is worse shares the last

  Aim above;
  float score;

  TOPK_DEVICE float scaled(float x) const {
    const float place = above.scaled(x);
    return x < score ? kBin + 1 : x == score ? kBin : place > kBin - 1 ? kBin - 1 : place;
  }

  // By one warp, from the best of each lane's sample, and the ordinary ends of those. Equal bins
  // are crowded even without a plateau, if a few scores dwarf the others.
  TOPK_DEVICE Bins find(const Row<uint32_t>& row, float own, Sample::Ends ends) {
    const auto [best, floor] = ends;
    const auto is_common = [](bool in_lane, int lanes = kWarp / 4) {
      return __popc(__ballot_sync(kAllLanes, in_lane)) >= lanes;
    };
    const bool is_low = !(own > fmaf(best - floor, 1.0f / 64, floor));
    if (!is_common(is_low | (own >= best))) return Bins::equal;
    const float worst = least(own);
    const bool is_at_top = is_common(own == best);
    if (!is_at_top && !is_common(own == worst)) {
      return is_common(is_low, kWarp / 2) ? Bins::crowded : Bins::equal;
    }
    aim_above(row, own, is_at_top ? best : worst);
    return Bins::plateau;
  }

 private:
  // Few scores of the first sample are above it, so this takes two more.
  TOPK_DEVICE void aim_above(const Row<uint32_t>& row, float own, float level) {
    Sample samples[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) samples[i].cover(row, i + 1), samples[i].load();
#pragma unroll
    for (int i = 0; i < 2; ++i) own = fmaxf(own, samples[i].best());
    const float best = -least_ordinary(-own), worst = least_ordinary(own);
    const float range = best - worst, high = fmaf(range, 0.5f, best);
    const float low = is_ordinary(level) ? level : worst - range / 2;
    if (lane_index() == 0) *this = {Aim::between(high, low, kBin), level};
  }
};

}  // namespace vortex_topk
