// What the binned ways know of a call and of a row. They take only plain fp32 windows, whose few
// parameters lead the kernel's, since the first read of each 64 bytes is slow.
#pragma once

#include "device/binned/plateau.cuh"
#include "device/finalists.cuh"

namespace vortex_topk {

struct PlainWindows {
  const int32_t* lengths;
  const float* scores;
  uint32_t score_stride;
  int32_t n;
  uint32_t k;
  uint32_t longest;
  uint32_t longest_short;
  uint32_t longest_unshared;
  uint32_t parts;
  uint32_t reciprocal_of_parts;
  int32_t* out;
  uint32_t out_stride;
  uint32_t capacity;  // of a block, in scores

  const int32_t* pages;
  const int32_t* offsets;
  int32_t* out_positions;
  uint32_t page_stride;
  uint32_t page_shift;
  uint32_t out_positions_stride;

  PlainWindows(const Problem& p, const Plan& plan)
      : lengths(p.lengths),
        scores(static_cast<const float*>(p.scores)),
        score_stride(uint32_t(p.score_stride)),
        n(p.n),
        k(p.k),
        longest(plan.longest_binned),
        longest_short(plan.longest_short),
        longest_unshared(plan.longest_unshared),
        parts(plan.parts),
        reciprocal_of_parts(plan.reciprocal_of_parts),
        out(p.out_pages),
        out_stride(uint32_t(p.out_stride)),
        capacity(plan.binned_capacity),
        pages(p.pages),
        offsets(p.offsets),
        out_positions(p.windows.out_positions),
        page_stride(uint32_t(p.page_stride)),
        page_shift(p.windows.page_shift),
        out_positions_stride(uint32_t(p.windows.out_positions_stride)) {}
};

struct Window {
  const PlainWindows& call;
  uint32_t row;
  const float* scores;
  uint32_t count;
  uint32_t warp;
  // Only the first thread has these.
  int32_t hoped_length;    // from before the previous kernel's end
  int32_t checked_length;  // from after it

  // Each way works out its addresses first.
  TOPK_DEVICE void wait_and_check_length() {
    wait_for_previous_kernel();
    if (threadIdx.x == 0) checked_length = peek(call.lengths + row);
  }

  TOPK_DEVICE bool is_fresh() const { return hoped_length == checked_length; }

  TOPK_DEVICE int32_t* out() const { return call.out + uint64_t(row) * call.out_stride; }

  TOPK_DEVICE int32_t* out_positions() const {
    return call.out_positions + uint64_t(row) * call.out_positions_stride;
  }

  // A position is written as slot_of(position, page_of(position)). Only the first reads memory.
  TOPK_DEVICE uint32_t page_of(uint32_t position) const {
    return __ldca(call.pages + uint64_t(row) * call.page_stride + (position >> call.page_shift));
  }

  TOPK_DEVICE uint32_t slot_of(uint32_t position, uint32_t page) const {
    return slot_in_page(position, page, call.page_shift);
  }

  // What is added to a position instead, where there are no pages.
  TOPK_DEVICE uint32_t offset() const { return call.offsets ? call.offsets[row] : 0; }
};

// A way that gives up has written nothing. It is `unsure` if the longer way should try, with the
// length read again.
enum class Outcome { written, declined, unsure };

// The first and last bins take all that lies beyond them. `scale` is an Aim, a Plateau or
// Logarithmic.
template <class Scale>
TOPK_DEVICE uint32_t bin_of(float score, const Scale& scale) {
  return shift_in_bytes(0, 0, scale.scaled(score));
}

template <class Scale>
TOPK_DEVICE uint32_t bins_of(float4 v, const Scale& scale) {
  const uint32_t upper = shift_in_bytes(0, scale.scaled(v.w), scale.scaled(v.z));
  return shift_in_bytes(upper, scale.scaled(v.y), scale.scaled(v.x));
}

// The k-th's bin in a row.
struct alignas(16) KthBin {
  uint32_t index;
  uint32_t count;
  uint32_t need;     // of those
  uint32_t earlier;  // in earlier parts: the scores before the bin, and above them those through it
};

constexpr uint32_t kBinnedWarps = kBinnedThreads / kWarp;

// A short row's winners. A byte of each array is a group of scores.
struct ShortMarks {
  uint32_t bitmap[kLongestShortRow / 32];
  uint32_t counts[kLongestShortRow / 32];  // they spare the writers most of their slow bit counts

  TOPK_DEVICE void set(uint32_t group, uint32_t mask) {
    reinterpret_cast<uint8_t*>(bitmap)[group] = uint8_t(mask);
    reinterpret_cast<uint8_t*>(counts)[group] = uint8_t(__popc(mask));
  }

  // Only the sum of a word's counts matters.
  TOPK_DEVICE void add(uint32_t position) {
    atomicOr(bitmap + position / 32, 1u << position % 32);
    atomicAdd(counts + position / 32, 1);
  }
};

struct BinnedShared {
  Finalists<kMostBinnedFinalists> finalists;
  uint32_t losers[kBinnedWarps][8];  // a bit for each candidate of a warp
  uint32_t lost[kBinnedWarps + 1];   // in earlier parts, and then by each warp
  int32_t length;
  alignas(16) Aim aim;
  Bins kind;
  uint32_t is_stale;  // whether the length has changed
  Plateau plateau;
  KthBin kth;
  uint32_t warp_counts[2][kBinnedWarps];
  union alignas(16) {
    struct {
      uint32_t bins[kAimedBins];
      uint16_t totals[kMaxClusterBlocks][kAimedBins];  // each block's running totals
    };
    ShortMarks marks;
    uint32_t candidates[kMostBinnedCandidates];  // positions in the part
  };
  uint4 chunks[2];  // each score's bin, and then a mask for each 16, as many as the plan says

  // A barrier must follow.
  TOPK_DEVICE void clear() {
    if (threadIdx.x < kAimedBins) bins[threadIdx.x] = 0;
    if (threadIdx.x < kBinnedWarps * 8) losers[threadIdx.x / 8][threadIdx.x % 8] = 0;
    if (threadIdx.x <= kBinnedWarps) lost[threadIdx.x] = 0;
    finalists.clear();
  }

  // By one warp, for a row that no other block has a part of.
  TOPK_DEVICE void find_kth(uint32_t k) {
    const uint4* const own = reinterpret_cast<const uint4*>(bins) + 2 * lane_index();
    const uint4 a = own[0], b = own[1];
    const uint32_t counts[] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
    const uint32_t in_lane = sum_of(a) + sum_of(b), through = warp_inclusive_sum(in_lane);
    const uint32_t before = through - in_lane;
    KthBin found = {0, a.x, k - before};
#pragma unroll
    for (uint32_t i = 1, total = before + a.x; i < 8; total += counts[i++]) {
      if (total < k) found = {i, counts[i], k - total};
    }
    found.index += 8 * lane_index();
    if (before < k && k <= through) kth = found;
  }
};
static_assert(sizeof(BinnedShared) + 16 <= kBinnedSharedBytes, "with a cluster's two barriers");

}  // namespace vortex_topk
