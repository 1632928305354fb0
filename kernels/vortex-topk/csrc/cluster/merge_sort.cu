// Orders a row's winners in one cluster. Each block sorts a tile of them, and a winner's rank is
// the sum of its ranks in all the tiles.
#include "device/launch.cuh"
#include "device/sorted_tile.cuh"

namespace vortex_topk {

TOPK_DEVICE void sync_cluster() {
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

// Adds to each rank the number of the `count` ascending keys that lie below its own key + `reach`.
TOPK_DEVICE void add_ranks(const uint32_t* others, uint32_t count, const Items& keys,
                           uint32_t reach, Items& ranks) {
  Items below = {};
#pragma unroll 1
  for (uint32_t step = 1u << highest_bit(count); step; step /= 2) {
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t probe = min(below[i] + step, count);
      if (others[probe - 1] < keys[i] + reach) below[i] = probe;
    }
  }
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) ranks[i] += below[i];
}

template <Task task, class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    merge_sort_kernel(const __grid_constant__ Problem p, uint32_t parts) {
  extern __shared__ RadixTile radix_tile[];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<task, Bits>(p, __clusterIdx().x);
  const uint32_t size = blockDim.x * kSortItems, part = __clusterRelativeBlockRank();
  const auto count_in = [&](uint32_t tile) { return min(row.k - min(tile * size, row.k), size); };
  const uint32_t count = count_in(part);
  uint32_t* const own_keys = radix_tile[0].words;
  uint32_t* const other_keys = own_keys + size;

  SortedTile<task, Bits> tile;
  Items keys, ranks;
  if (count) {
    tile.sort(p, row, part * size, count, radix_tile[0], true);
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      own_keys[item_slot(i)] = keys[i] = tile.key(p, row, i);
      ranks[i] = item_slot(i);
    }
  }
  // Past this, every block has read its winners, so the output is free.
  sync_cluster();
#pragma unroll 1
  for (uint32_t turn = 1; turn < parts; ++turn) {
    const uint32_t other = (part + turn) % parts;
    if (!count || !count_in(other)) continue;
    const uint4* from = static_cast<const uint4*>(__cluster_map_shared_rank(own_keys, other));
    const uint4 low = from[threadIdx.x], high = from[threadIdx.x + blockDim.x];
    __syncthreads();
    reinterpret_cast<uint4*>(other_keys)[threadIdx.x] = low;
    reinterpret_cast<uint4*>(other_keys)[threadIdx.x + blockDim.x] = high;
    __syncthreads();
    // An earlier tile has earlier positions, so its ties come first.
    add_ranks(other_keys, count_in(other), keys, other < part, ranks);
  }
  // No block may leave while another reads its keys.
  sync_cluster();
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) {
    if (item_slot(i) < count) store_winner<task>(row, ranks[i], tile.positions[i], tile.fetched[i]);
  }
}

void launch_merge_sort(const Problem& p, const Plan& plan, cudaStream_t stream) {
  const Grid grid = {int64_t(p.rows) * plan.sort_parts, plan.sort_threads,
                     radix_tile_bytes(2 * plan.sort_threads), plan.sort_parts};
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    const auto kernel = p.task == Task::packed ? merge_sort_kernel<Task::packed, Bits>
                                               : merge_sort_kernel<Task::values, Bits>;
    launch(kernel, grid, plan, stream, p, uint32_t(plan.sort_parts));
  });
}

}  // namespace vortex_topk
