// Selection from a short window by one block. Sixteen warps share four schedulers, so its time
// goes by the number of instructions, and it has as few as will do.
#pragma once

#include "device/binned/window.cuh"

namespace vortex_topk {

// A thread bins a group of neighbours, which is a byte of the bitmap. A warp writes its threads'
// winners by runs of 32, which are the bitmap's words, so that its stores coalesce.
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
    const float* const source = window_.scores + threadIdx.x * kGroup;
    if (first_ + kRuns * kWarp <= count) {
#pragma unroll
      for (int v = 0; v < kGroup / 4; ++v) {
        reinterpret_cast<float4*>(scores_)[v] = reinterpret_cast<const float4*>(source)[v];
      }
    } else {
      const int32_t left = count - threadIdx.x * kGroup;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) scores_[i] = i < left ? source[i] : -INFINITY;
    }
    // No run spans two pages. Lane r finds what the first score of run r is written as.
    const uint32_t position = start_of_run();
    page_ = !window_.call.pages ? window_.offset()
            : position < count  ? window_.page_of(position)
                                : 0;
    out_ = window_.out();
    compute_now(out_);
    let_next_kernel_start();

    const Aim aim = aim_by(sample);
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      bins_[i] = Aim::biased_bin(aim.place(scores_[i]), kAimedBins - 1);
      increment_shared(shared_address(bins) + 4 * (bins_[i] - Aim::kBinBias));
    }
  }

  // All that needs no k-th, while one warp finds it.
  TOPK_DEVICE void prepare() {
    const uint32_t position = start_of_run();
    const uint32_t first = window_.call.pages ? window_.slot_of(position, page_) : position + page_;
#pragma unroll
    for (int r = 0; r < kRuns; ++r) values_[r] = __shfl_sync(kAllLanes, first, r) + lane_index();
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      entries_[i] = finalist_of(scores_[i], threadIdx.x * kGroup + i);
    }
#pragma unroll
    for (int w = 0; w < 2; ++w) {
      const uint32_t* const four = bins_ + 4 * w;
      bytes_[w] = __byte_perm(__byte_perm(four[0], four[1], 0x40),
                              __byte_perm(four[2], four[3], 0x40), 0x5410);
      compute_now(bytes_[w]);
    }
  }

  // Marks the scores before this bin, and pools those in it.
  TOPK_DEVICE void pool(uint32_t bin, BinnedShared& shared) const {
    const uint32_t bins = bin * kEachByte;
    const auto mask_of = [](uint32_t low, uint32_t high) {
      return __dp4a(low, 0x08040201u, __dp4a(high, 0x80402010u, 0u));
    };
    const uint32_t better = mask_of(__vsetltu4(bytes_[0], bins), __vsetltu4(bytes_[1], bins));
    const uint32_t tied = mask_of(__vseteq4(bytes_[0], bins), __vseteq4(bytes_[1], bins));
    shared.marks.set(threadIdx.x, better);
    if (!tied) return;
    uint32_t place = shared.finalists.take_places(tied);
#pragma unroll
    for (int i = 0; i < kGroup; ++i) append_shared_if(tied & 1u << i, place, entries_[i]);
  }

  TOPK_DEVICE void write(const ShortMarks& marks) const {
    static_assert(sizeof(marks.counts) == kWarp * sizeof(uint4), "a lane adds up one vector");
    const uint4* const counts = reinterpret_cast<const uint4*>(marks.counts);
    const uint4* const bitmap = reinterpret_cast<const uint4*>(marks.bitmap);
    const uint32_t first = first_ / (4 * kWarp), own = 1u << lane_index();
    const uint32_t ahead =
        warp_sum(__dp4a(sum_of(counts[lane_index()]), lane_index() < first ? kEachByte : 0, 0u));
    const auto write_to = [&](int32_t* out, auto value_of) {
      uint32_t rank = 0;
#pragma unroll
      for (int q = 0; q < kRuns / 4; ++q) {
        const uint4 b = bitmap[first + q], c = counts[first + q];
        const uint32_t winners[] = {b.x, b.y, b.z, b.w}, in_run[] = {c.x, c.y, c.z, c.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          store_if(winners[i] & own, out, ahead + rank + __popc(winners[i] & own - 1),
                   value_of(4 * q + i));
          rank = __dp4a(in_run[i], kEachByte, rank);
        }
      }
    };
    write_to(out_, [&](int r) { return values_[r]; });
    if (!window_.call.out_positions) return;
    write_to(window_.out_positions(), [&](int r) { return first_ + r * kWarp + lane_index(); });
  }

 private:
  static constexpr int kRuns = kGroup;
  static constexpr uint32_t kEachByte = 0x01010101;

  TOPK_DEVICE uint32_t start_of_run() const { return first_ + lane_index() * kWarp; }

  // The bins reach half as far again beyond the sample's best, and less beyond its worst.
  static TOPK_DEVICE Aim aim_by(float sample) {
    const float best = -least_ordinary(-sample), worst = least_ordinary(sample);
    const float range = best - worst;
    return Aim::between(fmaf(range, 0.5f, best), fmaf(range, -1.0f / 6, worst), 1);
  }

  const Window& window_;
  uint32_t first_;  // the warp's first position
  alignas(16) float scores_[kGroup];
  uint32_t bins_[kGroup];
  uint32_t bytes_[2];  // the same, packed
  uint64_t entries_[kGroup];
  uint32_t page_;  // or the offset
  uint32_t values_[kRuns];
  int32_t* out_;
};

TOPK_DEVICE Outcome select_from_short(Window& window, BinnedShared& shared) {
  ShortRow row(window);
  window.wait_and_check_length();
  if (row.is_busy()) row.count(shared.bins);
  if (threadIdx.x == 0) shared.is_stale = !window.is_fresh();
  __syncthreads();
  if (window.warp == kBinnedWarps - 1) shared.find_kth(window.call.k);
  if (row.is_busy()) row.prepare();
  __syncthreads();
  // Padding may be among the finalists, where it ranks last.
  const KthBin kth = shared.kth;
  if (__any_sync(kAllLanes, shared.is_stale | (kth.count > kMostBinnedFinalists))) {
    return Outcome::unsure;
  }
  if (row.is_busy()) row.pool(kth.index, shared);
  __syncthreads();
  shared.finalists.rank(kth.count, window.warp, [&](uint32_t position, uint32_t rank) {
    if (rank < kth.need) shared.marks.add(position);
  });
  __syncthreads();
  if (row.is_busy()) row.write(shared.marks);
  return Outcome::written;
}

}  // namespace vortex_topk
