// Reads a block's part of a window once. Each score is counted, and its bin kept as a byte.
#pragma once

#include "device/binned/window.cuh"

namespace vortex_topk {

class BinnedPart {
 public:
  uint32_t begin;
  uint32_t count;

  TOPK_DEVICE BinnedPart(const Window& window, uint32_t index, bool is_shared) {
    const uint32_t even = __umulhi(window.count, window.call.reciprocal_of_parts);
    const uint32_t share = is_shared ? (even + kBinnedShareStep) & -kBinnedShareStep : window.count;
    begin = index * share;
    count = min(window.count - min(begin, window.count), share);
    source_ = reinterpret_cast<const float4*>(window.scores + begin) + threadIdx.x;
    compute_now(source_);
  }

  TOPK_DEVICE void start_loads(const Window& window) {
    load(vectors_left());
    if (has_tail()) tail_ = __ldca(window.scores + begin + tail_position());
  }

  template <class Scale>
  TOPK_DEVICE void bin_scores(const Scale scale, BinnedShared& shared) {
    const uint32_t first_bin = shared_address(shared.bins);
    if (has_tail()) {
      const uint32_t bin = bin_of(tail_, scale);
      reinterpret_cast<uint8_t*>(shared.chunks)[tail_position()] = uint8_t(bin);
      increment_shared(first_bin + 4 * bin);
    }
    uint32_t* words = reinterpret_cast<uint32_t*>(shared.chunks) + threadIdx.x;
#pragma unroll 1
    for (int32_t left = vectors_left(); left > 0; left -= kStep, words += kStep) {
      uint32_t bytes[kVectors];
#pragma unroll
      for (int v = 0; v < kVectors; ++v) bytes[v] = bins_of(vectors_[v], scale);
      source_ += kStep;
      load(left - kStep);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if (v * kBinnedThreads >= left) break;
        words[v * kBinnedThreads] = bytes[v];
#pragma unroll
        for (int i = 0; i < 4; ++i) increment_shared(__dp4a(bytes[v], 4u << 8 * i, first_bin));
      }
    }
  }

 private:
  static constexpr int kVectors = 4, kStep = kVectors * kBinnedThreads;

  TOPK_DEVICE int32_t vectors_left() const { return count / 4 - threadIdx.x; }

  // The scores after the last whole vector go one to a thread.
  TOPK_DEVICE bool has_tail() const { return threadIdx.x < count % 4; }
  TOPK_DEVICE uint32_t tail_position() const { return count / 4 * 4 + threadIdx.x; }

  TOPK_DEVICE void load(int32_t left) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (v * kBinnedThreads < left) vectors_[v] = __ldca(source_ + v * kBinnedThreads);
    }
  }

  const float4* source_;
  float4 vectors_[kVectors] = {};
  float tail_ = 0;
};

}  // namespace vortex_topk
