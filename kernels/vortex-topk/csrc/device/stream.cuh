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
TOPK_DEVICE void for_each_tile(const Problem& p, const Row<Bits>& row, Part part, bool backwards,
                               F visit) {
  const uint32_t size = blockDim.x * kGroups * kGroup;
  const uint32_t tiles = ceil_div(part.end - part.begin, size);
#pragma unroll 1
  for (uint32_t t = 0; t < tiles; ++t) {
    const uint32_t slot = part.begin + (backwards ? tiles - 1 - t : t) * size;
    Tile<Bits, kGroups> tile(row, slot);
    tile.load(p, row);
    tile.make_keys(p.format, row);
    visit(tile, slot);
  }
}

template <int kGroups, class Bits>
TOPK_DEVICE void count_part(const Problem& p, const Row<Bits>& row, Part part, Search search,
                            Scratch& scratch, bool is_guess = false) {
  // What is likely the last pass runs backwards, so that it and the next start on cached scores.
  const bool backwards = search.shift < kBinBits<kStreamBins>;
  for_each_tile<kGroups>(p, row, part, backwards, [&](auto& tile, uint32_t) {
    if (is_guess) tile.raise_keys_to(search.base);
    tile.count(scratch.bins, kStreamBins, search.base, search.shift);
  });
}

// `slots` must have room for a whole tile. A packed row's output gets positions, to be sorted.
template <Task task, int kGroups, class Bits>
TOPK_DEVICE void write_part(const Problem& p, const Row<Bits>& row, Part part, Search search,
                            Scratch& scratch, uint16_t* slots) {
  for_each_tile<kGroups>(p, row, part, false, [&](const auto& tile, uint32_t first_slot) {
    const Winners winners = rank_winners(tile.compare(search.base), search, scratch);
    list_winners<kGroups>(winners, slots);
    // Scores that another stream changes between passes must not lead to writes out of bounds.
    const uint32_t count = min(winners.total, row.k - min(search.ahead, row.k));
    write_winners<task, task == Task::packed>(row, search.ahead, count, [&](uint32_t i) {
      return real_slot(p, row, first_slot + slots[i]) - row.skew;
    });
    search.ahead += count;
  });
}

// Finishes the search of a row that one block has to itself. The bins must have been cleared.
template <int kGroups, class Bits>
TOPK_DEVICE Search search_whole_row(const Problem& p, const Row<Bits>& row, Part whole,
                                    Search search, Scratch& scratch) {
  if (search.done()) return search;
  __syncthreads();
  return finish_search<Bits, kStreamBins>(
      search, scratch, [&](Search pass) { count_part<kGroups>(p, row, whole, pass, scratch); });
}

// A packed row can be longer, or keep more, than the host was led to expect. One block then streams
// it, with room in `slots` for a group a thread.
template <class Bits>
TOPK_DEVICE void select_oversized_row(const Problem& p, const Row<Bits>& row, Scratch& scratch,
                                      uint16_t* slots) {
  const Part whole = {0, row.skew + row.count};
  const Search search = search_whole_row<1>(p, row, whole, search_every_key(row, whole), scratch);
  write_part<Task::packed, 1>(p, row, whole, search, scratch, slots);
}

}  // namespace vortex_topk
