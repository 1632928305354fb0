// From a part's bytes to a list of its candidates: the scores in the k-th's bin or before it.
#pragma once

#include "device/binned/window.cuh"

namespace vortex_topk {

// A thread's neighbouring chunks of 16 scores.
class Stretch {
 public:
  // It needs only the bytes, so it is made while one warp finds the bin.
  TOPK_DEVICE Stretch(const Window& window, uint32_t count, BinnedShared& shared)
      : rounds_(ceil_div<uint32_t>(count, kChunk * kBinnedThreads)),
        masks_(shared_address(shared.chunks) + window.call.capacity) {
    rounds_ |= rounds_ > 2;  // an odd number keeps neighbouring threads in different banks
    first_ = threadIdx.x * rounds_ * kChunk;
    end_ = min(first_ + rounds_ * kChunk, count);
    chunk_ = first_ < end_ ? shared.chunks[first_ / kChunk] : uint4{};
    compute_now(first_), compute_now(end_), compute_now(masks_);
  }

  TOPK_DEVICE void mark(uint32_t bin, const BinnedShared& shared) {
    if (bin < 128) {
      mark_by(shared, [&](uint4 chunk, uint32_t) { return up_to<true>(bin, chunk); });
    } else {
      mark_by(shared, [&](uint4 chunk, uint32_t) { return up_to<false>(bin, chunk); });
    }
  }

  // Marks what is above the plateau, and the block's first `quota` scores on it.
  TOPK_DEVICE void mark_plateau(uint32_t quota, uint32_t warp, BinnedShared& shared) {
    const auto above = [](uint4 chunk) { return up_to<false>(Plateau::kBin - 1, chunk); };
    const auto tied = [&](uint4 chunk) {
      return up_to<false>(Plateau::kBin, chunk) ^ above(chunk);
    };
    uint32_t ties = 0;
    mark_by(shared, [&](uint4 chunk, uint32_t inside) {
      ties += __popc(tied(chunk) & inside);
      return above(chunk);
    });
    quota -= min(quota, sum_in_block(ties, warp, shared.warp_counts[1]).through - ties);
    if (!quota || !ties) return;
    chunk_ = shared.chunks[first_ / kChunk];
    count_ = mask_ = earlier_ = 0;
    mark_by(shared, [&](uint4 chunk, uint32_t) {
      uint32_t taken = quota ? tied(chunk) : 0;
      while (__popc(taken) > quota) taken ^= 1u << highest_bit(taken);
      quota -= __popc(taken);
      return above(chunk) | taken;
    });
  }

  // Lists what was marked, and returns the block's number after a barrier.
  TOPK_DEVICE uint32_t list(uint32_t warp, BinnedShared& shared) {
    const bool is_dense = __any_sync(kAllLanes, count_ > 3 * rounds_ + 3);
    const auto [through, total] = sum_in_block(count_, warp, shared.warp_counts[0]);
    at_ = last();
    const uint32_t end = shared_address(shared.candidates + through);
    is_dense ? list_by_chunks(end) : list_by_candidates(end);
    __syncthreads();
    return total;
  }

 private:
  static constexpr uint32_t kChunk = sizeof(uint4);
  static_assert(kMostBinnedScores <= 31 * kChunk * kBinnedThreads,
                "a word has a bit for each round");

  TOPK_DEVICE uint32_t last() const { return (end_ - 1) & -kChunk; }

  struct Sums {
    uint32_t through, total;
  };

  // There is one barrier inside.
  static TOPK_DEVICE Sums sum_in_block(uint32_t own, uint32_t warp, uint32_t* warp_counts) {
    const uint32_t in_warp = warp_sum(own);
    if (lane_index() == 0) warp_counts[warp] = in_warp;
    const uint32_t through = warp_inclusive_sum(own);
    __syncthreads();
    const uint32_t of_warp = lane_index() < kBinnedWarps ? warp_counts[lane_index()] : 0;
    return {through + warp_sum(lane_index() < warp ? of_warp : 0), warp_sum(of_warp)};
  }

  // Compares four bytes at once: their low seven bits by a sum's carry, and then the eighth.
  template <bool kBinIsLow>
  static TOPK_DEVICE uint32_t up_to(uint32_t bin, uint4 chunk) {
    const uint32_t addend = (127 - bin % 128) * 0x01010101u;
    const auto bits = [&](uint32_t bytes, uint32_t weights, uint32_t sum) {
      const uint32_t carries = (bytes & 0x7F7F7F7F) + addend;
      return __dp4a(~(kBinIsLow ? bytes | carries : bytes & carries) & 0x80808080, weights, sum);
    };
    const auto eight_bits = [&](uint32_t low, uint32_t high) {
      return bits(low, 0x08040201, bits(high, 0x80402010, 0));
    };
    return eight_bits(chunk.x, chunk.y) >> 7 | eight_bits(chunk.z, chunk.w) << 1;
  }

  // mask_of(chunk, inside) is also told which of the chunk's bytes are the part's.
  template <class F>
  TOPK_DEVICE void mark_by(const BinnedShared& shared, F mask_of) {
#pragma unroll 1
    for (uint32_t at = first_; at < end_; at += kChunk) {
      const uint32_t inside = __funnelshift_lc(~0u, 0, end_ - at);
      earlier_ = __funnelshift_r(earlier_, min(mask_, 1), 1);
      mask_ = mask_of(chunk_, inside) & inside;
      if (at + kChunk < end_) chunk_ = shared.chunks[at / kChunk + 1];
      *static_cast<uint16_t*>(__cvta_shared_to_generic(masks_ + at / 8)) = uint16_t(mask_);
      count_ += __popc(mask_);
    }
  }

  // Goes to the nearest earlier chunk that has a candidate. It must not branch: lanes would take
  // turns.
  TOPK_DEVICE void step_back_if(bool wanted) {
    const uint32_t bit = highest_bit(earlier_), at = last() - (32 - bit) * kChunk;
    load_shared_if(wanted, masks_ + at / 8, mask_);
    at_ = wanted ? at : at_;
    earlier_ ^= wanted ? 1u << bit % 32 : 0;
  }

  // Both go backwards from the list's `end`.
  TOPK_DEVICE void list_by_chunks(uint32_t end) {
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int i = kChunk - 1; i >= 0; --i) prepend_shared_if(mask_ & 1u << i, end, at_ + i);
      if (!earlier_) return;
      step_back_if(true);
    }
  }

  TOPK_DEVICE void list_by_candidates(uint32_t end) {
#pragma unroll 1
    for (uint32_t left = count_; left; --left) {
      step_back_if(!mask_);
      const uint32_t i = highest_bit(mask_);
      mask_ ^= 1u << i;
      prepend_shared_if(true, end, at_ + i);
    }
  }

  uint32_t rounds_;
  uint32_t masks_;  // a shared address
  uint32_t first_;
  uint32_t end_;
  uint4 chunk_;
  uint32_t count_ = 0;
  uint32_t at_ = 0;       // the chunk at hand,
  uint32_t mask_ = 0;     // its candidates,
  uint32_t earlier_ = 0;  // and from the top bit down, which of the chunks before the last have any
};

}  // namespace vortex_topk
