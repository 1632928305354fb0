// A stretch of one row, held as keys in a block's registers. Loads are aligned 16-byte vectors, so
// a tile counts in slots: a candidate's slot is its position plus the row's skew.
#pragma once

#include "device/chunks.cuh"

namespace vortex_topk {

template <class Bits>
constexpr uint32_t kPadKey = Bits(~Bits(0));

// The same key as key_of, for a canonical fp32 score.
TOPK_DEVICE uint32_t key_of_canonical(uint32_t x) {
  return x ^ (~(int32_t(x) >> 31) & 0x7FFFFFFFu);
}

// Bit i is about the i-th slot of a thread's stretch.
struct Verdict {
  uint32_t better;
  uint32_t tied;
};

// Each warp holds kGroups spans of 32 groups, one group of each to a lane, so loads coalesce.
template <class Bits, int kGroups>
class Tile {
 public:
  static constexpr uint32_t kSlotsPerThread = kGroups * kGroup;

  Tile() = default;
  TOPK_DEVICE Tile(const Row<Bits>& row, uint32_t first_slot)
      : warp_slot_(first_slot + warp_index() * kWarp * kSlotsPerThread),
        lane_slot_(warp_slot_ + lane_index() * kGroup),
        source_(row.scores - row.skew + lane_slot_) {
    compute_now(lane_slot_);
    compute_now(source_);
  }

  TOPK_DEVICE void load(const Problem& p, const Row<Bits>& row) {
    const uint32_t end = row.count ? row.skew + row.count : 0, left = end - min(lane_slot_, end);
    if (row.chunks) {
      uint32_t slots[kGroups];
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        slots[g] = g * kSpan < left ? real_slot(p, row, slot_of(g)) : 0;
      }
      load_near_edge(p, left, [&](int v) {
        return row.scores - row.skew + slots[offset_of(v) / kSpan] + offset_of(v) % kSpan;
      });
    } else if (p.whole_vectors || (row.scores - row.skew >= p.scores &&
                                   row.scores + row.count + kSlotsPerVector <= p.scores_end)) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const uint4* from = reinterpret_cast<const uint4*>(source_ + offset_of(v));
        set_vector(v, offset_of(v) < left ? *from : uint4{});
      }
    } else {
      load_near_edge(p, left, [&](int v) { return source_ + offset_of(v); });
    }
  }

  // Turns the loaded scores into keys, and slots outside the row into padding.
  TOPK_DEVICE void make_keys(Format format, const Row<Bits>& row) {
    const uint32_t end = row.skew + row.count;
    warp_left_ = end - min(warp_slot_, end);
    compute_now(warp_left_);
    if (!holds_keys()) return;
    if constexpr (!kPaired) {
      convert([](uint32_t x) { return canonical_fp32(x); });
    } else if (format == Format::bf16) {
      convert([](uint32_t x) { return canonical_bf16_pair(x); });
    } else {
      convert([](uint32_t x) { return canonical_fp16_pair(x); });
    }
    if (warp_slot_ >= row.skew && warp_is_full()) return;
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      if (kGroups > 1 && reaches((g + 1) * kSpan - 1) && (g > 0 || warp_slot_ >= row.skew))
        continue;
      const uint32_t slot = slot_of(g);
      uint32_t outside = 0xFFu << min(end - min(slot, end), uint32_t(kGroup));
      if (g == 0 && slot == 0) outside |= (1u << row.skew) - 1;
      pad_group(g, outside);
    }
  }

  TOPK_DEVICE bool warp_is_full() const { return reaches(kGroups * kSpan - 1); }

  // The first slot of the thread's g-th group.
  TOPK_DEVICE uint32_t slot_of(int g) const { return lane_slot_ + g * kSpan; }

  TOPK_DEVICE uint32_t best_key() const {
    return holds_keys() ? best_in(0, kWords) : kPadKey<Bits>;
  }

  // For a group that the row reaches.
  TOPK_DEVICE uint32_t best_key_of(int g) const {
    return best_in(g * kWordsPerGroup, (g + 1) * kWordsPerGroup);
  }

  // Of the first group.
  TOPK_DEVICE uint32_t best_key_of_half(int half) const {
    return best_in(half * kWordsPerGroup / 2, (half + 1) * kWordsPerGroup / 2);
  }

  TOPK_DEVICE void raise_keys_to(uint32_t floor) {
#pragma unroll
    for (uint32_t& word : words_)
      word = kPaired ? __vmaxu2(word, pair_of(floor)) : max(word, floor);
  }

  // Counts each key in bin (key - base) >> shift. Keys from `spare_bin` on all land in that one,
  // which is cheaper than a branch because the hardware merges a warp's equal addresses.
  TOPK_DEVICE void count(uint32_t* bins, uint32_t spare_bin, uint32_t base, int shift) const {
    const uint32_t first_bin = shared_address(bins);
    if constexpr (!kPaired) {
      for_live_words([&](uint32_t key) {
        increment_shared(first_bin + 4 * min((key - base) >> shift, spare_bin));
      });
    } else {
      const uint32_t minus_base = pair_of(0 - base), spare = pair_of(spare_bin);
      const auto count_pair = [&](uint32_t pair) {
        increment_shared(__dp2a_lo(pair, 0x0004u, first_bin));
        increment_shared(__dp2a_lo(pair, 0x0400u, first_bin));
      };
      if (shift == 0) {
        for_live_words(
            [&](uint32_t keys) { count_pair(__viaddmin_u16x2(keys, minus_base, spare)); });
      } else {
        const uint32_t kept = pair_of(0xFFFFu >> shift);
        for_live_words([&](uint32_t keys) {
          count_pair(__vminu2((__vadd2(keys, minus_base) >> shift) & kept, spare));
        });
      }
    }
  }

  // The verdict is about the slots from threadIdx.x * kSlotsPerThread on, whoever holds them.
  TOPK_DEVICE Verdict compare(uint32_t threshold) const {
    Verdict held = {};
    if constexpr (kPaired) {
      if (holds_keys()) held = compare_pairs(threshold);
    } else {
      if (holds_keys()) held = compare_words(threshold);
    }
    return in_slot_order(held);
  }

 private:
  static constexpr bool kPaired = sizeof(Bits) == 2;
  static constexpr int kWordsPerGroup = kGroup * sizeof(Bits) / 4;
  static constexpr int kWords = kGroups * kWordsPerGroup;
  static constexpr int kVectors = kWords / 4;
  static constexpr uint32_t kSlotsPerVector = sizeof(uint4) / sizeof(Bits);
  static constexpr uint32_t kSpan = kWarp * kGroup;
  static_assert(kGroups == 1 || kGroups == 2 || kGroups == 4, "a verdict is one byte a group");

  static constexpr TOPK_DEVICE uint32_t offset_of(int vector) {
    return vector * kSlotsPerVector / kGroup * kSpan + vector * kSlotsPerVector % kGroup;
  }

  // Whether the row goes on to this one of the warp's slots.
  TOPK_DEVICE bool reaches(uint32_t slot) const { return slot < warp_left_; }

  // A warp past the row's end skips its work. With one group it does not: the skip leaves its load
  // unfinished, and the later wait for that load would also wait for the held pages.
  TOPK_DEVICE bool holds_keys() const { return kGroups == 1 || reaches(0); }

  TOPK_DEVICE uint32_t best_in(int first, int end) const {
    uint32_t best = words_[first];
#pragma unroll
    for (int w = first + 1; w < end; ++w)
      best = kPaired ? __vminu2(best, words_[w]) : min(best, words_[w]);
    return kPaired ? min(best & 0xFFFF, best >> 16) : best;
  }

  TOPK_DEVICE void set_vector(int v, uint4 vector) {
    words_[4 * v] = vector.x;
    words_[4 * v + 1] = vector.y;
    words_[4 * v + 2] = vector.z;
    words_[4 * v + 3] = vector.w;
  }

  static TOPK_DEVICE bool is_inside(const Problem& p, const Bits* vector) {
    return vector >= p.scores && vector + kSlotsPerVector <= p.scores_end;
  }

  // For a row whose first or last vector may stick out of the tensor.
  template <class F>
  TOPK_DEVICE void load_near_edge(const Problem& p, uint32_t left, F address_of) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const Bits* from = address_of(v);
      const bool whole = offset_of(v) < left && is_inside(p, from);
      set_vector(v, whole ? *reinterpret_cast<const uint4*>(from) : uint4{});
    }
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const Bits* from = address_of(v);
      if (offset_of(v) < left && !is_inside(p, from)) set_vector(v, load_edge(p, from));
    }
  }

  // Reads the part of a vector that lies inside the tensor.
  static TOPK_DEVICE uint4 load_edge(const Problem& p, const Bits* from) {
    constexpr int kBits = 8 * sizeof(Bits);
    uint4 v = {};
#pragma unroll 1
    for (const Bits* at = from; at < from + kSlotsPerVector; ++at) {
      const uint32_t score = at >= p.scores && at < p.scores_end ? *at : 0;
      v = {__funnelshift_rc(v.x, v.y, kBits), __funnelshift_rc(v.y, v.z, kBits),
           __funnelshift_rc(v.z, v.w, kBits), __funnelshift_rc(v.w, score, kBits)};
    }
    return v;
  }

  // The same keys as key_of, for canonical scores.
  template <class F>
  TOPK_DEVICE void convert(F canonical) {
#pragma unroll
    for (uint32_t& word : words_) {
      const uint32_t x = canonical(word);
      word = kPaired ? x ^ (~pair_signs(x) & 0x7FFF7FFFu) : key_of_canonical(x);
    }
  }

  TOPK_DEVICE void pad_group(int g, uint32_t outside) {
    // The product moves bits 2w and 2w + 1 to where a shift puts them on top of the two halves.
    const uint32_t spread = (outside & 0xFF) * 0x8001u;
#pragma unroll
    for (int w = 0; w < kWordsPerGroup; ++w) {
      words_[g * kWordsPerGroup + w] |=
          kPaired ? pair_signs(spread << (15 - 2 * w)) : int32_t(outside << (31 - w)) >> 31;
    }
  }

  // Skips the spans that lie wholly past the row's end.
  template <class F>
  TOPK_DEVICE void for_live_words(F visit) const {
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      if (!reaches(g * kSpan)) break;
#pragma unroll
      for (int w = 0; w < kWordsPerGroup; ++w) visit(words_[g * kWordsPerGroup + w]);
    }
  }

  TOPK_DEVICE Verdict compare_words(uint32_t threshold) const {
    Verdict held = {};
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      if (words_[w] < threshold) held.better |= 1u << w;
      if (words_[w] == threshold) held.tied |= 1u << w;
    }
    return held;
  }

  // Clamps each key to a two-bit code (0 better, 1 tied, 2 worse), sixteen codes to a word.
  TOPK_DEVICE Verdict compare_pairs(uint32_t threshold) const {
    const uint32_t just_better = max(threshold, 1u) - 1;
    const uint32_t floor = pair_of(just_better), minus_floor = pair_of(0 - just_better);
    // Nothing is better than key 0, so there the codes come out one too low.
    const uint32_t cap = threshold ? 0x00020002u : 0x00010001u;
    uint32_t tied = 0, worse = 0;
#pragma unroll
    for (int first = 0; first < kWords; first += 8) {
      uint32_t codes = threshold ? 0 : 0x55555555u;
#pragma unroll
      for (int w = 0; w < lesser(8, kWords); ++w) {
        codes += __viaddmin_u16x2(__vmaxu2(words_[first + w], floor), minus_floor, cap) << 2 * w;
      }
      tied |= ((codes & 0x5555) | (codes >> 15 & 0xAAAA)) << 2 * first;
      worse |= ((codes >> 1 & 0x5555) | (codes >> 16 & 0xAAAA)) << 2 * first;
    }
    constexpr uint32_t kUsed = 0xFFFFFFFFu >> (32 - kSlotsPerThread);
    return {~(tied | worse) & kUsed, tied & kUsed};
  }

  // Trades bytes between lanes, so that each lane's verdict covers neighbouring groups.
  static TOPK_DEVICE Verdict in_slot_order(Verdict held) {
    if constexpr (kGroups == 1) return held;
    const uint32_t first = lane_index() * kGroups, span = first / kWarp;
    const auto two_bytes = [&](uint32_t word, uint32_t from, uint32_t selector) {
      return __byte_perm(__shfl_sync(kAllLanes, word, from), __shfl_sync(kAllLanes, word, from + 1),
                         selector);
    };
    if constexpr (kGroups == 2) {
      const uint32_t both = two_bytes(held.better | held.tied << 16, first, 0x6240 + span * 0x1111);
      return {both & 0xFFFF, both >> 16};
    }
    const uint32_t selector = 0x40 + span * 0x11;
    const auto four_bytes = [&](uint32_t word) {
      return __byte_perm(two_bytes(word, first, selector), two_bytes(word, first + 2, selector),
                         0x5410);
    };
    return {four_bytes(held.better), four_bytes(held.tied)};
  }

  uint32_t words_[kWords];
  uint32_t warp_slot_;
  uint32_t lane_slot_;
  const Bits* source_;
  uint32_t warp_left_;  // slots from the warp's first to the row's end
};

}  // namespace vortex_topk
