// One pass of a stable radix sort over a tile of items that a block holds in registers.
#pragma once

#include "device/intrinsics.cuh"

namespace vortex_topk {

constexpr int kDigitBits = 8;
static_assert(kDigits == 1 << kDigitBits && kDigits == kWarp * kSortItems,
              "a warp's counts take the place of its items in shared memory");

using Items = uint32_t[kSortItems];

// Where a thread's i-th item lies in the tile.
TOPK_DEVICE uint32_t item_slot(int i) { return warp_index() * kDigits + i * kWarp + lane_index(); }

TOPK_DEVICE uint32_t digit_of(uint32_t item, int shift) { return item >> shift & (kDigits - 1); }

// The lanes whose digit is this lane's. The match instruction takes a turn for each distinct value.
TOPK_DEVICE uint32_t lanes_with(uint32_t digit) {
  uint32_t lanes = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) lanes &= lanes_that_agree(digit & 1u << bit);
  return lanes;
}

// A warp adds to each digit's entry in `sums` the counts of all the lower digits.
TOPK_DEVICE void add_digit_starts(const uint32_t* counts, uint32_t* sums) {
  struct alignas(16) Stretch {
    uint32_t of[kDigits / kWarp];
  };
  const Stretch own = reinterpret_cast<const Stretch*>(counts)[lane_index()];
  Stretch result = reinterpret_cast<Stretch*>(sums)[lane_index()];
  uint32_t total = 0;
#pragma unroll
  for (uint32_t count : own.of) total += count;
  uint32_t start = warp_inclusive_sum(total) - total;
#pragma unroll
  for (int i = 0; i < kDigits / kWarp; ++i) {
    result.of[i] += start;
    start += own.of[i];
  }
  reinterpret_cast<Stretch*>(sums)[lane_index()] = result;
  __syncwarp();
}

// Lives in shared memory, with kSortItems words a thread.
struct RadixTile {
  alignas(16) uint32_t digit_counts[kDigits];
  alignas(16) uint32_t words[4];

  // Each item's slot once the tile is in order by the digit at `shift`. Until the next move, the
  // first warp finds each digit's first slot in words[digit].
  TOPK_DEVICE void find_places(const Items& items, int shift, Items& places) {
    uint32_t* const warp_counts = words + warp_index() * kDigits;
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) words[item_slot(i)] = 0;
    Items peers;
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t digit = digit_of(items[i], shift);
      peers[i] = lanes_with(digit);
      places[i] = 0;
      __syncwarp();
      if (lane_index() == highest_bit(peers[i])) {
        places[i] = atomicAdd(warp_counts + digit, __popc(peers[i]));
      }
    }
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      places[i] = __shfl_sync(kAllLanes, places[i], highest_bit(peers[i])) +
                  __popc(peers[i] & ((1u << lane_index()) - 1));
    }
    __syncthreads();
    count_earlier_warps();
    __syncthreads();
    add_digit_starts(digit_counts, warp_counts);
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) places[i] += warp_counts[digit_of(items[i], shift)];
  }

  // Sends each item to its place.
  TOPK_DEVICE void scatter(Items& items, const Items& places) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) words[places[i]] = items[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) items[i] = words[item_slot(i)];
  }

  // Replaces each item with the one in the slot that the low half of its source names.
  TOPK_DEVICE void gather(Items& items, const Items& sources) {
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) words[item_slot(i)] = items[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) items[i] = words[sources[i] & 0xFFFF];
    __syncthreads();
  }

 private:
  // Turns each warp's counts into those of the warps before it.
  TOPK_DEVICE void count_earlier_warps() {
#pragma unroll 1
    for (uint32_t digit = threadIdx.x; digit < kDigits; digit += blockDim.x) {
      uint32_t total = 0;
#pragma unroll 4
      for (uint32_t warp = 0; warp < warp_count(); ++warp) {
        const uint32_t count = words[warp * kDigits + digit];
        words[warp * kDigits + digit] = total;
        total += count;
      }
      digit_counts[digit] = total;
    }
  }
};

constexpr size_t radix_tile_bytes(int threads) {
  return sizeof(RadixTile) + threads * sizeof(Items);
}

}  // namespace vortex_topk
