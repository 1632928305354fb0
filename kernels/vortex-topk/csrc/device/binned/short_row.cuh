// Selection from a short fp32 window by one block, in as few steps as will do. It aims one pass as
// aimed.cuh does, and leaves any row whose k-th lies in a crowded bin to that.
#pragma once

#include "device/aimed.cuh"

namespace vortex_topk {

struct ShortWindow {
  const float* scores;
  const int32_t* length;
  const int32_t* pages;  // with no page_shift, the row's offset or null
  int32_t* out;
  int32_t* out_positions;
  uint32_t count;
  uint32_t k;
  uint32_t page_shift;
};

// A warp holds runs of 32 scores, one of each to a lane, so a vote is a word of the bitmap.
// Their number is a constant, so that no branch keeps one run's steps from overlapping the next's.
template <int kRuns>
class ShortRow {
 public:
  TOPK_DEVICE explicit ShortRow(const ShortWindow& window)
      : scores_(window.scores), count_(window.count), first_(warp_index() * kRuns * kWarp) {
    compute_now(scores_);
  }

  TOPK_DEVICE bool is_idle() const { return __all_sync(kAllLanes, first_ >= count_); }

  TOPK_DEVICE void load(const ShortWindow& window) {
    // Four neighbours from each eighth of the row: every warp reads them, so they must be cheap.
    const uint32_t eighth = lane_index() / 4;
    sample_ = scores_[min((eighth * 127 + 67) * count_ / 1024 + lane_index() % 4, count_ - 1)];
    const float* const source = scores_ + first_ + lane_index();
    const int32_t left = count_ - first_ - lane_index();
    for_each_run(
        [&](int r) { words_[r] = r * kWarp < left ? bits_of(source[r * kWarp]) : kWorst; });

    // No run spans two pages. Lane r finds what the first score of run r is written as.
    const uint32_t position = first_ + lane_index() * kWarp, shift = window.page_shift;
    const uint32_t entry = shift ? position >> shift : 0;
    in_page_ = position - (entry << shift);
    page_ = window.pages && position < count_ ? __ldca(window.pages + entry) : 0;
  }

  // The bins reach half as far again beyond the sample's best, and less beyond its worst.
  // False if it has no spread.
  TOPK_DEVICE bool count(uint32_t* bins) {
    const bool is_ordinary = fabsf(sample_) < 1e30f;
    const uint32_t key = key_of_canonical(bits_of(sample_));
    const float best = __uint_as_float(key_of_canonical(warp_min(is_ordinary ? key : ~0u)));
    const float worst = __uint_as_float(key_of_canonical(warp_max(is_ordinary ? key : 0)));
    const float scale = __fdividef(-0.6f, best - worst);
    const Aim aim = {scale, fmaf(-best, scale, 0.3f)};
    const uint32_t origin = shared_address(bins) - 4 * Aim::kBinBias;
    for_each_run([&](int r) {
      words_[r] =
          bits_of(__fmaf_rz(aim.place(__uint_as_float(words_[r])), kAimedBins - 1, 0x1p23f));
      increment_shared(origin + 4 * words_[r]);
    });
    return scale < 0 && fabsf(aim.offset) < INFINITY;
  }

  // Marks the scores before this bin in the bitmap, and pools those in it.
  TOPK_DEVICE void pool(uint32_t bin, AimedShared& shared) const {
    const uint32_t biased = bin + Aim::kBinBias;
    uint32_t tied = 0;
    for_each_quad([&](int q) {
      uint32_t votes[kRunsAQuad];
#pragma unroll
      for (int i = 0, r = q * kRunsAQuad; i < kRunsAQuad; ++i, ++r) {
        votes[i] = __ballot_sync(kAllLanes, words_[r] < biased);
        if (words_[r] == biased) tied |= 1u << r;
      }
      if (lane_index() == 0) {
        quads_of(shared)[first_ / kQuad + q] = {votes[0], votes[1], votes[2], votes[3]};
      }
    });
#pragma unroll 1
    while (tied) {
      const uint32_t r = highest_bit(tied), position = first_ + r * kWarp + lane_index();
      tied ^= 1u << r;
      if (position >= count_) continue;
      const uint64_t key = key_of_canonical(canonical_fp32(bits_of(scores_[position])));
      shared.finalists[atomicAdd(&shared.finalists_sent, 1)] = key << 32 | position;
    }
  }

  // Writes the winners that the bitmap marks.
  TOPK_DEVICE void write(const ShortWindow& window, AimedShared& shared) const {
    const uint4* const quads = quads_of(shared);
    uint32_t ahead = 0;
#pragma unroll
    for (uint32_t quad = 0; quad < kLongestShortRow / kQuad; quad += kWarp) {
      if (quad + lane_index() >= first_ / kQuad) break;
      const uint4 v = quads[quad + lane_index()];
      ahead += __popc(v.x) + __popc(v.y) + __popc(v.z) + __popc(v.w);
    }
    ahead = warp_sum(ahead);
    const uint32_t own = 1u << lane_index();
    int32_t* out = window.out;
    uint32_t start_of_run = (page_ << window.page_shift) + in_page_;
#pragma unroll 1
    for (bool is_last = __all_sync(kAllLanes, !window.out_positions);; is_last = true) {
      uint32_t rank = ahead;
      for_each_quad([&](int q) {
        const uint4 v = quads[first_ / kQuad + q];
        const uint32_t votes[] = {v.x, v.y, v.z, v.w};
#pragma unroll
        for (int i = 0; i < kRunsAQuad; ++i) {
          const uint32_t start = __shfl_sync(kAllLanes, start_of_run, q * kRunsAQuad + i);
          uint32_t at = rank + __popc(votes[i] & own - 1);
          append_if(votes[i] & own, out, at, start + lane_index());
          rank += __popc(votes[i]);
        }
      });
      if (is_last) return;
      out = window.out_positions;
      start_of_run = first_ + lane_index() * kWarp;
    }
  }

 private:
  static constexpr int kRunsAQuad = 4;
  static constexpr uint32_t kQuad = kRunsAQuad * kWarp;
  static constexpr uint32_t kWorst = 0xFF800000;  // -inf, which lands in the last bin

  static TOPK_DEVICE uint32_t bits_of(float x) { return __float_as_uint(x); }
  static TOPK_DEVICE uint4* quads_of(AimedShared& shared) {
    return reinterpret_cast<uint4*>(shared.bitmap);
  }

  template <class F>
  TOPK_DEVICE void for_each_quad(F visit) const {
#pragma unroll
    for (int q = 0; q < kRuns / kRunsAQuad; ++q) visit(q);
  }

  template <class F>
  TOPK_DEVICE void for_each_run(F visit) const {
    for_each_quad([&](int q) {
#pragma unroll
      for (int i = 0; i < kRunsAQuad; ++i) visit(q * kRunsAQuad + i);
    });
  }

  uint32_t words_[kRuns];  // scores, and then their bins
  const float* scores_;
  float sample_;
  uint32_t count_;
  uint32_t first_;  // the warp's first position
  uint32_t page_;   // or the row's offset
  uint32_t in_page_;
};

// Every warp finds it for itself, which saves a barrier.
TOPK_DEVICE Bin bin_of_kth(const uint32_t* bins, uint32_t k) {
  const uint4* const own = reinterpret_cast<const uint4*>(bins) + 2 * lane_index();
  const uint4 a = own[0], b = own[1];
  const uint32_t counts[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
  const uint32_t sum = sum_of(a) + sum_of(b);
  uint32_t total = warp_inclusive_sum(sum) - sum, last = 0;
  // The last bin that fewer than k lie before, above their number.
#pragma unroll
  for (uint32_t i = 0; i < 8; total += counts[i++]) {
    if (total < k) last = total + (i << 16);
  }
  last = warp_max(total - sum < k ? last + (lane_index() << 19) : 0);
  return {last >> 16, uniform(bins[last >> 16]), last & 0xFFFF};
}

// Not inlined, as the registers of the kernel around it are too few to share. So it takes shared
// memory by address, and its window by value.
template <int kRuns>
__device__ __noinline__ bool select_from_short(ShortWindow window, int32_t hoped,
                                               uint32_t bins_address, uint32_t shared_address) {
  uint32_t* const bins = static_cast<uint32_t*>(__cvta_shared_to_generic(bins_address));
  AimedShared& shared = *static_cast<AimedShared*>(__cvta_shared_to_generic(shared_address));
  ShortRow<kRuns> row(window);
  const bool is_busy = !row.is_idle();
  wait_for_previous_kernel();
  if (is_busy) row.load(window);
  const int32_t length = peek(window.length);
  let_next_kernel_start();
  const bool is_aimed = !is_busy || row.count(bins);
  if (uniform(__syncthreads_and(is_aimed && length == hoped))) {
    const Bin bin = bin_of_kth(bins, window.k);
    if (bin.count <= kMostFinalists) {
      if (is_busy) row.pool(bin.index, shared);
      __syncthreads();
      // The last bin's count includes padding, as the pool does.
      rank_finalists(bin.count, window.k - bin.before, {0, kLongestShortRow}, shared);
      if (is_busy) row.write(window, shared);
      return true;
    }
    __syncthreads();
  }
  clear_bins<kWindowBins>(bins);
  return false;
}

// Whether it wrote the row. Each thread's `length` may be stale, and is checked after the wait.
// The bins and the finalists must be clear, and are left so for another way.
TOPK_DEVICE bool select_if_short(const Problem& p, const Plan& plan, uint32_t index, int32_t length,
                                 Scratch& scratch, AimedShared& shared) {
  const Windows& w = p.windows;
  ShortWindow window = {
      static_cast<const float*>(p.scores) + index * p.score_stride,
      p.lengths + index,
      w.is_paged  ? p.pages + index * p.page_stride
      : p.offsets ? p.offsets + index
                  : nullptr,
      p.out_pages + index * p.out_stride,
      w.out_positions ? w.out_positions + index * w.out_positions_stride : nullptr,
      0,
      uint32_t(p.k),
      uint32_t(w.page_shift)};
  // The length is still on its way, and the first read of each parameter is slow.
  compute_now(window.scores), compute_now(window.out), compute_now(window.page_shift);
  const int32_t count = min(length, p.n);
  window.count = min(max(count, 1), plan.longest_short);
  constexpr int kMost = kShortScoresAThread, kFew = kMost / 2;
  // Warps may have seen different lengths, so the first one chooses for all.
  const bool is_short = count > p.k && count <= plan.longest_short;
  const uint32_t votes = is_short ? count <= blockDim.x * kFew ? 1 : 2 : 0;
  const uint32_t choice = uniform(__syncthreads_count(threadIdx.x < votes));
  if (!choice) return false;
  const uint32_t bins = shared_address(scratch.bins), rest = shared_address(&shared);
  return uniform(choice == 1 ? select_from_short<kFew>(window, length, bins, rest)
                             : select_from_short<kMost>(window, length, bins, rest));
}

}  // namespace vortex_topk
