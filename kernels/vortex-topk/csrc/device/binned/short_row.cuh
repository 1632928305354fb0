// Selection from a short window by one block, in as few steps as will do. Its bins stay in
// registers.
#pragma once

#include "device/binned/window.cuh"

namespace vortex_topk {

// A warp holds runs of 32 scores, one of each to a lane, so a vote is a word of the bitmap.
class ShortRow {
 public:
  TOPK_DEVICE explicit ShortRow(const Window& window)
      : window_(window), first_(window.warp * kRuns * kWarp) {}

  TOPK_DEVICE bool is_busy() const { return first_ < window_.count; }

  TOPK_DEVICE void count(uint32_t* bins) {
    const uint32_t count = window_.count;
    // Four neighbours from each eighth of the row: every warp reads them, so they must be cheap.
    const uint32_t place = __umulhi((lane_index() / 4 * 127 + 67) << 22, count) + lane_index() % 4;
    const float sample = window_.scores[min(place, count - 1)];
    const float* const source = window_.scores + first_ + lane_index();
    const int32_t left = count - first_ - lane_index();
    float scores[kRuns];
#pragma unroll
    for (int r = 0; r < kRuns; ++r) scores[r] = r * kWarp < left ? source[r * kWarp] : -INFINITY;

    // No run spans two pages. Lane r finds what the first score of run r is written as.
    const uint32_t position = first_ + lane_index() * kWarp;
    const bool is_paged = window_.call.pages;
    const uint32_t page = !is_paged          ? window_.offset()
                          : position < count ? window_.page_of(position)
                                             : 0;
    out_ = window_.out();
    compute_now(out_);
    let_next_kernel_start();

    const Aim aim = aim_by(sample);
#pragma unroll
    for (int r = 0; r < kRuns; ++r) {
      bins_[r] = bin_of(scores[r], aim);
      increment_shared(shared_address(bins + bins_[r]));
    }
    start_of_run_ = is_paged ? window_.slot_of(position, page) : position + page;
  }

  // Marks the scores before this bin in the bitmap, and pools those in it.
  TOPK_DEVICE void pool(uint32_t bin, BinnedShared& shared) const {
    uint32_t tied = 0;
#pragma unroll
    for (int q = 0; q < kRuns / 4; ++q) {
      uint32_t votes[4];
#pragma unroll
      for (int i = 0, r = 4 * q; i < 4; ++i, ++r) {
        votes[i] = __ballot_sync(kAllLanes, bins_[r] < bin);
        if (bins_[r] == bin) tied |= 1u << r;
      }
      if (lane_index() == 0) {
        quads_of(shared)[first_ / kQuad + q] = {votes[0], votes[1], votes[2], votes[3]};
      }
    }
#pragma unroll 1
    while (tied) {
      const uint32_t r = highest_bit(tied), position = first_ + r * kWarp + lane_index();
      tied ^= 1u << r;
      if (position >= window_.count) continue;
      const float score = window_.scores[position];
      *shared.finalists.take_place() = shared.finalists.entry(score, position);
    }
  }

  // Writes the winners that the bitmap marks.
  TOPK_DEVICE void write(BinnedShared& shared) const {
    static_assert(kLongestShortRow == kWarp * kQuad, "a lane counts one quad");
    const uint4* const quads = quads_of(shared);
    const uint4 v = lane_index() < first_ / kQuad ? quads[lane_index()] : uint4{};
    const uint32_t ahead = warp_sum(__popc(v.x) + __popc(v.y) + __popc(v.z) + __popc(v.w));
    const uint32_t own = 1u << lane_index();
    const auto write_to = [&](int32_t* out, auto start_of_run) {
      uint32_t rank = ahead;
#pragma unroll
      for (int q = 0; q < kRuns / 4; ++q) {
        const uint4 quad = quads[first_ / kQuad + q];
        const uint32_t votes[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          store_if(votes[i] & own, out, rank + __popc(votes[i] & own - 1),
                   start_of_run(4 * q + i) + lane_index());
          rank += __popc(votes[i]);
        }
      }
    };
    write_to(out_, [&](int r) { return __shfl_sync(kAllLanes, start_of_run_, r); });
    if (!window_.call.out_positions) return;
    write_to(window_.out_positions(), [&](int r) { return first_ + r * kWarp; });
  }

 private:
  static constexpr int kRuns = kLongestShortRow / kBinnedThreads;
  static constexpr uint32_t kQuad = 4 * kWarp;

  static TOPK_DEVICE uint4* quads_of(BinnedShared& shared) {
    return reinterpret_cast<uint4*>(shared.bitmap);
  }

  // The bins reach half as far again beyond the sample's best, and less beyond its worst.
  static TOPK_DEVICE Aim aim_by(float sample) {
    const float best = -least_ordinary(-sample), worst = least_ordinary(sample);
    const float range = best - worst;
    return Aim::between(fmaf(range, 0.5f, best), fmaf(range, -1.0f / 6, worst), kAimedBins);
  }

  const Window& window_;
  uint32_t first_;  // the warp's first position
  uint32_t bins_[kRuns] = {};
  uint32_t start_of_run_ = 0;
  int32_t* out_ = nullptr;
};

TOPK_DEVICE Outcome select_from_short(Window& window, BinnedShared& shared) {
  ShortRow row(window);
  window.wait_and_check_length();
  if (row.is_busy()) row.count(shared.bins);
  if (!uniform(__syncthreads_and(window.is_fresh()))) return Outcome::unsure;
  if (window.warp == 0) shared.find_kth(window.call.k);
  __syncthreads();
  // Its count may include padding, as the pool does.
  const KthBin kth = shared.kth;
  if (__any_sync(kAllLanes, kth.count > kMostBinnedFinalists)) return Outcome::not_short;
  if (row.is_busy()) row.pool(kth.index, shared);
  __syncthreads();
  shared.finalists.rank(kth.count, window.warp, [&](uint32_t position, uint32_t rank) {
    if (rank < kth.need) atomicOr(shared.bitmap + position / 32, 1u << position % 32);
  });
  __syncthreads();
  if (row.is_busy()) row.write(shared);
  return Outcome::written;
}

}  // namespace vortex_topk
