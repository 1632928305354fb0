// Bins of equal width over the fp32 scores among which a small sample expects the k-th. A worse
// score never gets an earlier bin, so a bad aim only crowds one of them.
#pragma once

#include "device/intrinsics.cuh"

namespace vortex_topk {

struct alignas(8) Aim {
  float scale;  // negative and finite
  float offset;

  // Takes `high` to 0 and `low` to `span`. Failing that, it tells ordinary scores from masks.
  static TOPK_DEVICE Aim between(float high, float low, float span) {
    const float scale = -span * rough_reciprocal(high - low);
    const bool is_usable = high > low && scale < 0 && fabsf(high * scale) < INFINITY;
    return is_usable ? Aim{scale, -high * scale} : Aim{-1e-30f, span / 2};
  }

  TOPK_DEVICE float scaled(float score) const { return fmaf(score, scale, offset); }

  // With a span of 1: from 0 for the best scores, NaN among them, to 1 for those beyond the last
  // bin.
  TOPK_DEVICE float place(float score) const { return saturated_fma(score, scale, offset); }

  static TOPK_DEVICE float start_of(uint32_t bin) { return bin * (1.0f / kAimedBins); }

  // Adding 2^23 leaves a whole number in the low bits, and is quicker than a conversion.
  static constexpr uint32_t kBinBias = 0x4B000000;
  static TOPK_DEVICE uint32_t biased_bin(float place, uint32_t last = kAimedBins) {
    return __float_as_uint(__fmaf_rz(place, last, 0x1p23f));
  }
};

// Masks and forced winners, which are infinite or huge, say nothing about the other scores.
TOPK_DEVICE bool is_ordinary(float x) { return fabsf(x) < 1e30f; }

// From a float's bits to an integer that ascends as the float does, and back again.
TOPK_DEVICE int32_t ordinal_of(int32_t bits) { return bits ^ (bits >> 31 & 0x7FFFFFFF); }

// Both are over a warp's lanes.
TOPK_DEVICE float least(float x) {
  return __int_as_float(ordinal_of(warp_min(ordinal_of(__float_as_int(x)))));
}

TOPK_DEVICE float least_ordinary(float x) { return least(is_ordinary(x) ? x : INFINITY); }

// One warp's: two vectors a lane, each from an irregular place in its share of the row.
class Sample {
 public:
  // Each `draw` gives other places.
  TOPK_DEVICE void cover(const Row<uint32_t>& row, uint32_t draw = 0) {
    constexpr uint32_t kGoldenRatio = 0x9E3779B9;
    // The row's first and last vectors may not be whole.
    const uint32_t inner = max((row.skew + row.count) / 4, 1u) - 1;
    exists_ = inner > 0;
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      const uint32_t share = v * kWarp + lane_index();
      const uint32_t fraction = __funnelshift_r((share + draw) * kGoldenRatio, share, 6);
      sources_[v] =
          reinterpret_cast<const float4*>(row.scores - row.skew) + 1 + __umulhi(fraction, inner);
      compute_now(sources_[v]);
    }
  }

  TOPK_DEVICE void load() {
#pragma unroll
    for (int v = 0; v < 2; ++v) {
      if (exists_) vectors_[v] = __ldca(sources_[v]);
    }
  }

  // Replaces each ordinary score by f of it.
  template <class F>
  TOPK_DEVICE void map(F f) {
    const auto of = [&](float x) { return is_ordinary(x) ? f(x) : x; };
#pragma unroll
    for (float4& v : vectors_) v = {of(v.x), of(v.y), of(v.z), of(v.w)};
  }

  TOPK_DEVICE float best() const { return fmaxf(best_of(vectors_[0]), best_of(vectors_[1])); }

  struct Ends {
    float best, floor;  // the ordinary scores that no lane beats, and that every lane does
  };

  // The bins end near the floor. The rarer the winners, the more scores a lane may try for that,
  // its neighbours' too, and the further the bins reach beyond the sample's best.
  TOPK_DEVICE Ends store_aim(const Row<uint32_t>& row, Aim& aim, float span = 1) const {
    const float rarity = float(row.count) * rough_reciprocal(float(row.k));
    const bool is_deep = rarity < 3.3f, is_rare = rarity >= 20, is_very_rare = rarity >= 60;
    const float own = is_deep ? worst_of(vectors_[0]) : rarity < 8 ? best_of(vectors_[0]) : best();
    const auto beside = [&](int lanes) { return __shfl_xor_sync(kAllLanes, own, lanes); };
    const float of_several = fmaxf(fmaxf(own, beside(is_rare)),
                                   fmaxf(beside(2 * is_very_rare), beside(3 * is_very_rare)));
    const Ends ends = {-least_ordinary(-best()), least_ordinary(own)};
    // Under a mask few lanes see an ordinary score, so the bins reach further down.
    const bool is_masked = __popc(__ballot_sync(kAllLanes, is_ordinary(own))) < kWarp / 2;
    const float worst = least_ordinary(is_masked ? own : of_several);
    const float above = fminf(rarity * (1.0f / 200), 1);
    const float below = is_masked ? 2 : is_deep || is_very_rare ? 0.25f : 0;
    const Aim found = Aim::between(fmaf(ends.best - ends.floor, above, ends.best),
                                   fmaf(worst - ends.best, below, worst), span);
    if (lane_index() == 0) aim = found;
    return ends;
  }

 private:
  static TOPK_DEVICE float best_of(float4 v) { return fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)); }
  static TOPK_DEVICE float worst_of(float4 v) { return fminf(fminf(v.x, v.y), fminf(v.z, v.w)); }

  const float4* sources_[2] = {};
  float4 vectors_[2] = {};
  bool exists_ = false;
};

}  // namespace vortex_topk
