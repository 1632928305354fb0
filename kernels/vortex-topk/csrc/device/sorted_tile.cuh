// A stretch of a row's stored winners, put in order by one block's radix sort.
#pragma once

#include "device/merge.cuh"
#include "device/radix.cuh"

namespace vortex_topk {

template <Task task, class Bits>
struct SortedTile {
  Items positions;
  Items fetched;

  // Winners come in position order, so a stable sort by key alone gives the one order. An entry is
  // 16 bits of a key above the slot that it started in, and fp32 takes two rounds of that.
  TOPK_DEVICE void sort(const Problem& p, const Row<Bits>& row, uint32_t first, uint32_t count,
                        RadixTile& tile, bool with_positions) {
    Items keys, entries;
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t rank = first + min(item_slot(i), count - 1);
      positions[i] = stored_position<task>(row, rank);
      fetched[i] =
          task == Task::values ? row.out_values[rank] : fetch_winner<task>(row, positions[i]);
      keys[i] = item_slot(i) < count ? key(p, row, i) : ~0u;
      entries[i] = keys[i] << 16 | item_slot(i);
    }
#pragma unroll 1
    for (int pass = 0; pass < sizeof(Bits); ++pass) {
      if (sizeof(Bits) == 4 && pass == 2) {
        tile.gather(keys, entries);
#pragma unroll
        for (int i = 0; i < kSortItems; ++i) entries[i] = __byte_perm(entries[i], keys[i], 0x7610);
      }
      Items places;
      tile.find_places(entries, 16 + pass % 2 * kDigitBits, places);
      tile.scatter(entries, places);
    }
    tile.gather(fetched, entries);
    if (with_positions) tile.gather(positions, entries);
  }

  TOPK_DEVICE uint32_t key(const Problem& p, const Row<Bits>& row, int i) const {
    const Bits score = task == Task::values ? Bits(fetched[i]) : row.scores[positions[i]];
    return key_of(score, infinity_of<Bits>(p.format));
  }
};

}  // namespace vortex_topk
