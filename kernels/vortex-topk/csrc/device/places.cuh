// A block's part of an fp32 row in registers: first its scores, then their places in the bins.
#pragma once

#include "device/aim.cuh"
#include "device/stream.cuh"

namespace vortex_topk {

// A warp holds runs of 32 vectors, one vector of each to a lane, and two runs make a group a
// thread. It takes as few groups as will do, so a short part still keeps every warp busy.
class Places {
 public:
  static constexpr uint32_t kRun = kWarp * 4;
  static constexpr uint32_t kSpan = kWarp * kGroup;

  TOPK_DEVICE Places(const Row<uint32_t>& row, Part part, uint32_t groups, uint32_t warp)
      : groups_(groups) {
    const uint32_t first_of_warp = part.begin + warp * groups * kSpan;
    warp_slots_ = min(part.end - min(first_of_warp, part.end), groups_ * kSpan);
    is_ragged_ = first_of_warp < row.skew || warp_slots_ % kSpan;
    first_ = first_of_warp + lane_index() * 4;
    source_ = reinterpret_cast<const float*>(row.scores - row.skew) + first_;
    compute_now(source_);
    clear();
  }

  TOPK_DEVICE void load(const Problem& p, const Row<uint32_t>& row) {
    if (p.whole_vectors || !is_ragged_) {
      const int32_t left = warp_slots_ - lane_index() * 4;
#pragma unroll
      for (int v = 0; v < 2 * kMaxGroups; ++v) {
        if (int32_t(v * kRun) < left) {
          *reinterpret_cast<float4*>(held_ + 4 * v) =
              *reinterpret_cast<const float4*>(source_ + v * kRun);
        }
      }
    } else {
      // A vector at either end of the row might stick out of the tensor.
      const uint32_t mask = inside(row);
      for_each_held([&](int i) {
        if (mask >> i & 1) held_[i] = source_[offset_of(i)];
      });
    }
  }

  TOPK_DEVICE void count(const Row<uint32_t>& row, Aim aim, uint32_t* bins) {
    if (is_ragged_) {
      const uint32_t mask = inside(row);
      for_each_held([&](int i) {
        if (!(mask >> i & 1)) held_[i] = -INFINITY;  // which lies beyond the last bin
      });
    }
    uint32_t origin = shared_address(bins) - 4 * Aim::kBinBias;
    compute_now(origin);
    for_each_held([&](int i) {
      held_[i] = aim.place(held_[i]);
      increment_shared(origin + 4 * Aim::biased_bin(held_[i]));
    });
  }

  // The thread's scores in the bins before this one, and those in it.
  TOPK_DEVICE Verdict compare(uint32_t bin) const {
    const float start = Aim::start_of(bin), end = Aim::start_of(bin + 1);
    uint32_t before = 0, through = 0;
#pragma unroll
    for (int g = kMaxGroups - 1; g >= 0; --g) {
      if (g * kSpan >= warp_slots_) continue;
#pragma unroll
      for (int i = (g + 1) * kGroup - 1; i >= g * kGroup; --i) {
        // Each shift takes in a sign bit.
        before = __funnelshift_l(__float_as_uint(held_[i] - start), before, 1);
        through = __funnelshift_l(__float_as_uint(held_[i] - end), through, 1);
      }
    }
    return {before, before ^ through};
  }

  // Loads the scores again. Those that `mask` marks become keys, and the others padding.
  TOPK_DEVICE void reload_as_keys(const Problem& p, const Row<uint32_t>& row, uint32_t mask) {
    clear();
    load(p, row);
    mask &= inside(row);
    for_each_held([&](int i) {
      const uint32_t key = key_of_canonical(canonical_fp32(__float_as_uint(held_[i])));
      held_[i] = __uint_as_float(mask >> i & 1 ? key : kPadKey<uint32_t>);
    });
  }

  template <class F>
  TOPK_DEVICE void for_each_key(F visit) const {
    for_each_held([&](int i) { visit(__float_as_uint(held_[i]), i); });
  }

  // Both are about a bit of a verdict. Registers cannot be indexed, but L1 still has the score.
  TOPK_DEVICE uint32_t slot_of(uint32_t bit) const { return first_ + offset_of(bit); }
  TOPK_DEVICE float score_at(uint32_t bit) const { return source_[offset_of(bit)]; }

  // Stores the block's masks with a bit for each slot, in order: a byte for each group.
  TOPK_DEVICE void store_in_slot_order(uint32_t mask, uint32_t* bitmap) const {
    const uint32_t other = __shfl_xor_sync(kAllLanes, mask, 1), is_odd = lane_index() % 2;
    const uint32_t low = is_odd ? other >> 4 : mask, high = is_odd ? mask : other << 4;
    const uint32_t bytes = (low & 0x0F0F0F0F) | (high & 0xF0F0F0F0);
    uint8_t* const own = reinterpret_cast<uint8_t*>(bitmap) + warp_index() * groups_ * kWarp +
                         is_odd * (kWarp / 2) + lane_index() / 2;
#pragma unroll
    for (int g = 0; g < kMaxGroups; ++g) {
      if (g < groups_) own[g * kWarp] = uint8_t(bytes >> 8 * g);
    }
  }

  // The thread's share of such a bitmap, which starts at its first_in_order().
  TOPK_DEVICE uint32_t first_in_order() const { return threadIdx.x * groups_ * kGroup; }
  TOPK_DEVICE uint32_t load_in_slot_order(const uint32_t* bitmap) const {
    const uint32_t first = first_in_order(), *words = bitmap + first / 32;
    return __funnelshift_r(words[0], words[1], first) & __funnelshift_lc(~0u, 0, groups_ * kGroup);
  }

 private:
  static constexpr TOPK_DEVICE uint32_t offset_of(uint32_t i) { return i / 4 * kRun + i % 4; }

  // Loads are conditional, so without this the registers' old contents would have to be kept.
  TOPK_DEVICE void clear() {
#pragma unroll
    for (float& score : held_) score = 0, compute_now(score);
  }

  // Marks the thread's slots that hold a score of the row.
  TOPK_DEVICE uint32_t inside(const Row<uint32_t>& row) const {
    const uint32_t left = warp_slots_ - min(lane_index() * 4, warp_slots_);
    const uint32_t before_end = __funnelshift_lc(~0u, 0, left / kRun * 4 + min(left % kRun, 4u));
    return first_ ? before_end : before_end >> row.skew << row.skew;
  }

  template <class F>
  TOPK_DEVICE void for_each_held(F visit) const {
#pragma unroll
    for (int g = 0; g < kMaxGroups; ++g) {
      if (g * kSpan >= warp_slots_) break;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) visit(g * kGroup + i);
    }
  }

  alignas(16) float held_[kMaxGroups * kGroup];
  const float* source_;
  uint32_t first_;  // the thread's first slot
  uint32_t groups_;
  uint32_t warp_slots_;
  bool is_ragged_;  // the row starts or ends inside one of the warp's spans
};

}  // namespace vortex_topk
