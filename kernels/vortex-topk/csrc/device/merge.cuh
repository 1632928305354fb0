// Ordering a row's winners within one block by comparing them, which is quickest for few.
#pragma once

#include "device/intrinsics.cuh"

namespace vortex_topk {

// An entry is a key above a position, so entries are distinct and ascend in the one order.
template <class Entry, class Bits>
TOPK_DEVICE Entry entry_at(const Problem& p, const Row<Bits>& row, uint32_t position) {
  const Entry key = key_of(row.scores[position], infinity_of<Bits>(p.format));
  return key << 4 * sizeof(Entry) | position;
}

TOPK_DEVICE uint32_t position_in(uint32_t entry) { return entry & 0xFFFF; }
TOPK_DEVICE uint32_t position_in(uint64_t entry) { return uint32_t(entry); }

// How many of `count` ascending entries are below `entry`. `width` is a power of two, from count
// and a warp up, and count is not 0.
template <class Entry, class F>
TOPK_DEVICE uint32_t count_below(Entry entry, uint32_t count, uint32_t width, F entry_of) {
  uint32_t below = 0;
  const auto advance = [&](uint32_t step) {
    const uint32_t probe = min(below + step, count);
    below = entry_of(probe - 1) < entry ? probe : below;
  };
#pragma unroll 1
  for (uint32_t step = width; step > kWarp; step /= 2) advance(step);
#pragma unroll
  for (uint32_t step = kWarp; step; step /= 2) advance(step);
  return below;
}

// Where entry i of `count` goes when neighbouring sorted runs of `width` are merged.
template <class Entry, class F>
TOPK_DEVICE uint32_t merged_place(uint32_t i, Entry entry, uint32_t count, uint32_t width,
                                  F entry_of) {
  const uint32_t other = (i & ~(width - 1)) ^ width;
  if (other >= count) return i;
  const uint32_t other_count = min(count - other, width);
  return (i & ~width) +
         count_below(entry, other_count, width, [&](uint32_t j) { return entry_of(other + j); });
}

// Sorts the entries of position_of(0..count) and returns them, after a barrier. `buffer` is
// shared memory for twice as many, with count rounded up to whole warps.
template <class Entry, class Bits, class F>
TOPK_DEVICE const Entry* sort_in_shared(const Problem& p, const Row<Bits>& row, uint32_t count,
                                        Entry* buffer, F position_of) {
  struct alignas(16) Vector {
    Entry entries[16 / sizeof(Entry)];
  };
  const uint32_t padded = round_up<uint32_t>(count, kWarp);
  Entry* from = buffer;
  Entry* to = buffer + padded;

  // Each warp orders runs of 32 by counting, which has no chain of dependent steps.
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < padded; i += blockDim.x) {
    const Entry entry = i < count ? entry_at<Entry>(p, row, position_of(i)) : ~Entry(0);
    to[i] = entry;
    __syncwarp();
    uint32_t place = i - lane_index();
    const Vector* run = reinterpret_cast<const Vector*>(to + place);
#pragma unroll
    for (uint32_t v = 0; v < kWarp * sizeof(Entry) / sizeof(Vector); ++v) {
      const Vector others = run[v];
#pragma unroll
      for (Entry other : others.entries) place += other < entry;
    }
    if (i < count) from[place] = entry;
  }
  __syncthreads();

#pragma unroll 1
  for (uint32_t width = kWarp; width < count; width *= 2) {
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
      const Entry entry = from[i];
      to[merged_place(i, entry, count, width, [&](uint32_t j) { return from[j]; })] = entry;
    }
    __syncthreads();
    Entry* const merged = to;
    to = from;
    from = merged;
  }
  return from;
}

// Wrong offsets can make packed rows overwrite each other, so what they read back is clamped.
template <Task task, class Bits>
TOPK_DEVICE uint32_t stored_position(const Row<Bits>& row, uint32_t rank) {
  if constexpr (task == Task::values) return uint32_t(row.out_indices[rank]);
  return min(uint32_t(row.out_pages[rank]), row.count - 1);
}

// A bitonic network over the positions in a packed row's output, which is all the room there is.
// Every exchange moves the smaller entry down, so the count need not be a power of two.
template <class Bits>
TOPK_DEVICE void sort_in_output(const Problem& p, const Row<Bits>& row) {
#pragma unroll 1
  for (uint32_t width = 1; width < row.k; width *= 2) {
#pragma unroll 1
    for (uint32_t step = width; step; step /= 2) {
#pragma unroll 1
      for (uint32_t low = threadIdx.x; low < row.k; low += blockDim.x) {
        const uint32_t high = low ^ (step == width ? 2 * width - 1 : step);
        if (high < low || high >= row.k) continue;
        const uint32_t a = stored_position<Task::packed>(row, low);
        const uint32_t b = stored_position<Task::packed>(row, high);
        if (entry_at<uint64_t>(p, row, b) < entry_at<uint64_t>(p, row, a)) {
          row.out_pages[low] = b;
          row.out_pages[high] = a;
        }
      }
      __syncthreads();
    }
  }
}

// Replaces the positions in a row's output with the result. Only packed rows outgrow `buffer`.
template <Task task, class Bits>
TOPK_DEVICE void order_stored_winners(const Problem& p, const Row<Bits>& row, uint64_t* buffer,
                                      uint32_t buffer_bytes) {
  const auto stored = [&](uint32_t rank) { return stored_position<task>(row, rank); };
  const uint64_t* sorted = nullptr;
  if (round_up<uint32_t>(row.k, kWarp) <= buffer_bytes / (2 * sizeof(uint64_t))) {
    sorted = sort_in_shared(p, row, row.k, buffer, stored);
  } else if constexpr (task == Task::packed) {
    sort_in_output(p, row);
  }
#pragma unroll 1
  for (uint32_t rank = threadIdx.x; rank < row.k; rank += blockDim.x) {
    const uint32_t position = sorted ? position_in(sorted[rank]) : stored(rank);
    write_winner<task>(row, rank, min(position, row.count - 1));
  }
}

}  // namespace vortex_topk
