// Selection from a row of any length, read tile by tile once for each pass.
#pragma once

#include "device/winners.cuh"

namespace vortex_topk {

// The slots of a row that one block works on.
struct Part {
  uint32_t begin;
  uint32_t end;
};

template <class Bits>
TOPK_DEVICE Search search_every_key(const Row<Bits>& row, Part part) {
  if (!needs_search(row)) return settled_search(row, part.begin);
  return {0, kWidestShift<Bits, kStreamBins>, row.k, 0};
}

template <int kGroups, class Bits, class F>
TOPK_DEVICE void for_each_tile(const Problem& p, const Row<Bits>& row, Part part, F visit) {
#pragma unroll 1
  for (uint32_t slot = part.begin; slot < part.end; slot += blockDim.x * kGroups * kGroup) {
    Tile<Bits, kGroups> tile(row, slot);
    tile.load(p, row);
    tile.make_keys(p.format, row);
    visit(tile, slot);
  }
}

template <int kGroups, class Bits>
TOPK_DEVICE void count_part(const Problem& p, const Row<Bits>& row, Part part, Search search,
                            Scratch& scratch) {
  for_each_tile<kGroups>(p, row, part, [&](const auto& tile, uint32_t) {
    tile.count(scratch.bins, kStreamBins, search.base, search.shift);
  });
}

// `slots` must have room for a whole tile. A packed row's output gets positions, to be sorted.
template <Task task, int kGroups, class Bits>
TOPK_DEVICE void write_part(const Problem& p, const Row<Bits>& row, Part part, Search search,
                            Scratch& scratch, uint16_t* slots) {
  for_each_tile<kGroups>(p, row, part, [&](const auto& tile, uint32_t first_slot) {
    const Winners winners = rank_winners(tile.compare(search.base), search, scratch);
    list_winners<kGroups>(winners, slots);
    // Scores that another stream changes between passes must not lead to writes out of bounds.
    const uint32_t count = min(winners.total, row.k - min(search.ahead, row.k));
    write_winners<task, task == Task::packed>(
        row, search.ahead, count, [&](uint32_t i) { return first_slot - row.skew + slots[i]; });
    search.ahead += count;
  });
}

// The search for a row that one block has to itself. The bins must have been cleared.
template <int kGroups, class Bits>
TOPK_DEVICE Search search_whole_row(const Problem& p, const Row<Bits>& row, Part whole,
                                    Scratch& scratch) {
  const Search search = search_every_key(row, whole);
  if (search.done()) return search;
  __syncthreads();
  return finish_search<Bits, kStreamBins>(
      search, scratch, [&](Search pass) { count_part<kGroups>(p, row, whole, pass, scratch); });
}

}  // namespace vortex_topk
