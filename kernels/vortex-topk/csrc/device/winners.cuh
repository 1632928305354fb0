// From a finished search to the winners, in position order.
#pragma once

#include "device/search.cuh"

namespace vortex_topk {

struct Winners {
  uint32_t mask;   // bit i: the thread's i-th slot wins
  uint32_t rank;   // of the thread's first winner, within the tile
  uint32_t total;  // in the tile
};

// The ties that the tile takes come off search.need. There is one barrier inside.
template <class Bits, int kGroups>
TOPK_DEVICE Winners rank_winners(const Tile<Bits, kGroups>& tile, Search& search,
                                 Scratch& scratch) {
  static_assert(kMaxThreads * kMaxGroups * kGroup <= 0xFFFF, "two counts share a word");
  const Verdict verdict = tile.compare(search.base);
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

// Lists the winners' slots, counted from the tile's first, and ends with a barrier.
template <int kGroups>
TOPK_DEVICE void list_winners(Winners winners, uint16_t* slots) {
  uint16_t* to = slots + winners.rank;
  const uint32_t first = threadIdx.x * kGroups * kGroup;
  if constexpr (kGroups == 1) {
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      if (winners.mask >> i & 1) *to++ = first + i;
    }
  } else {
    // Finding the highest bit is one instruction, and the lowest two.
    to += __popc(winners.mask);
#pragma unroll 1
    for (uint32_t left = winners.mask; left;) {
      const uint32_t i = highest_bit(left);
      *--to = first + i;
      left ^= 1u << i;
    }
  }
  __syncthreads();
}

// Before a separate sort, the output holds positions. topk's indices are those already.
template <Task task, class Bits>
TOPK_DEVICE void write_unsorted(const Row<Bits>& row, uint32_t rank, uint32_t position) {
  if constexpr (task == Task::packed) {
    row.out_pages[rank] = position;
  } else {
    write_winner<task>(row, rank, position);
  }
}

// Writes the winners of one of a row's tiles, and moves the search on to the next tile.
template <Task task, class Bits, int kGroups>
TOPK_DEVICE void write_tile(const Row<Bits>& row, const Tile<Bits, kGroups>& tile,
                            uint32_t first_slot, Search& search, Scratch& scratch,
                            uint16_t* slots) {
  const Winners winners = rank_winners(tile, search, scratch);
  list_winners<kGroups>(winners, slots);
  const uint32_t count = winners.total;
  const uint32_t first_position = first_slot - row.skew;
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < count && search.ahead + i < row.k; i += blockDim.x) {
    write_unsorted<task>(row, search.ahead + i, first_position + slots[i]);
  }
  search.ahead += count;
}

}  // namespace vortex_topk
