// Orders the winners that an earlier launch left in the output, one block a row.
#include "device/launch.cuh"
#include "device/merge.cuh"
#include "device/radix.cuh"

namespace vortex_topk {

// Winners come in position order, so a stable sort by key alone gives the one order. An entry is
// 16 bits of a key above the slot that it started in, and fp32 takes two rounds of that.
template <Task task, class Bits>
TOPK_DEVICE void sort_by_digits(const Problem& p, const Row<Bits>& row, RadixTile& tile) {
  Items positions, fetched, keys, entries;
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) {
    const uint32_t rank = min(item_slot(i), row.k - 1);
    positions[i] = stored_position<task>(row, rank);
    fetched[i] =
        task == Task::values ? row.out_values[rank] : fetch_winner<task>(row, positions[i]);
    const Bits score = task == Task::values ? Bits(fetched[i]) : row.scores[positions[i]];
    keys[i] = item_slot(i) < row.k ? key_of(score, infinity_of<Bits>(p.format)) : ~0u;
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
  if constexpr (task == Task::values) tile.gather(positions, entries);
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) {
    if (item_slot(i) < row.k) store_winner<task>(row, item_slot(i), positions[i], fetched[i]);
  }
}

template <Task task, class Bits>
__global__ void __launch_bounds__(kMaxThreads) sort_kernel(const __grid_constant__ Problem p) {
  extern __shared__ RadixTile radix_tile[];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<task, Bits>(p, blockIdx.x);
  if (row.k > blockDim.x && row.k <= blockDim.x * kSortItems) {
    sort_by_digits<task>(p, row, radix_tile[0]);
  } else {
    order_stored_winners<task>(p, row, reinterpret_cast<uint64_t*>(radix_tile[0].words),
                               blockDim.x * sizeof(Items));
  }
}

void launch_sort(const Problem& p, const Plan& plan, cudaStream_t stream) {
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    const auto kernel =
        p.task == Task::packed ? sort_kernel<Task::packed, Bits> : sort_kernel<Task::values, Bits>;
    launch(kernel, {p.rows, plan.sort_threads, radix_tile_bytes(plan.sort_threads)}, plan, stream,
           p);
  });
}

}  // namespace vortex_topk
