// From a finished search to the winners, in position order.
#pragma once

#include <type_traits>

#include "device/search.cuh"

namespace vortex_topk {

struct Winners {
  uint32_t mask;   // bit i: the thread's i-th slot wins
  uint32_t rank;   // of the thread's first winner, within the tile
  uint32_t total;  // in the tile
};

// The ties that the tile takes come off search.need. There is one barrier inside.
TOPK_DEVICE Winners rank_winners(Verdict verdict, Search& search, Scratch& scratch) {
  static_assert(kMaxThreads * kMaxGroups * kGroup <= 0xFFFF, "two counts share a word");
  const uint32_t ties = __popc(verdict.tied);
  const uint32_t own = __popc(verdict.better) | ties << 16;

  const uint32_t in_warp = warp_sum(own);
  if (lane_index() == 0) scratch.warp_winners[warp_index()] = in_warp;
  uint32_t before = warp_inclusive_sum(own) - own;
  __syncthreads();
  const uint32_t of_warp = lane_index() < warp_count() ? scratch.warp_winners[lane_index()] : 0;
  before += warp_sum(lane_index() < warp_index() ? of_warp : 0);
  const uint32_t total = warp_sum(of_warp);

  // Ties go to the earlier position, so at most one thread keeps only some of its own.
  const uint32_t ties_before = min(before >> 16, search.need);
  uint32_t quota = search.need - ties_before, dropped = 0;
  if (quota < ties) {
#pragma unroll 1
    for (dropped = verdict.tied; quota; --quota) dropped &= dropped - 1;
  }
  const uint32_t ties_taken = min(total >> 16, search.need);
  search.need -= ties_taken;
  return {verdict.better | (verdict.tied ^ dropped), (before & 0xFFFF) + ties_before,
          (total & 0xFFFF) + ties_taken};
}

// Lists a thread's winners, with the lowest bit of its mask as `first`.
TOPK_DEVICE void list_from(Winners winners, uint16_t* list, uint32_t first) {
  // Finding the highest bit is one instruction, and the lowest two.
  uint16_t* to = list + winners.rank + __popc(winners.mask);
#pragma unroll 1
  for (uint32_t left = winners.mask; left;) {
    const uint32_t i = highest_bit(left);
    *--to = first + i;
    left ^= 1u << i;
  }
}

// Lists the winners' slots, with the tile's first as `first_slot`, and ends with a barrier.
template <int kGroups>
TOPK_DEVICE void list_winners(Winners winners, uint16_t* slots, uint32_t first_slot = 0) {
  const uint32_t first = first_slot + threadIdx.x * kGroups * kGroup;
  if constexpr (kGroups == 1) {
    uint16_t* to = slots + winners.rank;
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      if (winners.mask >> i & 1) *to++ = first + i;
    }
  } else {
    list_from(winners, slots, first);
  }
  __syncthreads();
}

// Fetches a window's page table, between two positions, during the search. It must be small enough
// to need only one try.
template <class Bits>
TOPK_DEVICE void prefetch_pages(const Row<Bits>& row, uint32_t begin, uint32_t end) {
  constexpr uint32_t kEntriesASector = 8;
  const uint32_t first = begin >> row.page_shift, last = min(end >> row.page_shift, row.page_count);
  const uint32_t own = first + threadIdx.x * kEntriesASector;
  if (last <= first + blockDim.x * kEntriesASector && own < last) prefetch_to_l1(row.pages + own);
}

template <class Bits>
TOPK_DEVICE void prefetch_pages(const Row<Bits>& row) {
  prefetch_pages(row, 0, row.count);
}

// Writes `count` winners from `first_rank` on. A thread fetches several before it stores the first,
// so that their trips to memory overlap. fetch(i, position) stands for fetch_winner.
template <Task task, class Bits, class F, class G>
TOPK_DEVICE void write_winners(const Row<Bits>& row, uint32_t first_rank, uint32_t count,
                               F position_of, G fetch) {
  const auto write_batch = [&](auto batch, uint32_t first) {
    uint32_t positions[batch.value], fetched[batch.value];
#pragma unroll
    for (uint32_t b = 0, i = first; b < batch.value; ++b, i += blockDim.x) {
      if (i >= count) continue;
      positions[b] = position_of(i);
      fetched[b] = fetch(i, positions[b]);
    }
#pragma unroll
    for (uint32_t b = 0, i = first; b < batch.value; ++b, i += blockDim.x) {
      if (i < count) store_winner<task>(row, first_rank + i, positions[b], fetched[b]);
    }
  };
  if (count <= blockDim.x) return write_batch(std::integral_constant<uint32_t, 1>(), threadIdx.x);
#pragma unroll 1
  for (uint32_t first = threadIdx.x; first < count; first += 4 * blockDim.x) {
    write_batch(std::integral_constant<uint32_t, 4>(), first);
  }
}

// With kAsPositions, pages are left for a later sort to fetch.
template <Task task, bool kAsPositions = false, class Bits, class F>
TOPK_DEVICE void write_winners(const Row<Bits>& row, uint32_t first_rank, uint32_t count,
                               F position_of) {
  write_winners<task>(row, first_rank, count, position_of, [&](uint32_t, uint32_t position) {
    return kAsPositions ? position : fetch_winner<task>(row, position);
  });
}

}  // namespace vortex_topk
