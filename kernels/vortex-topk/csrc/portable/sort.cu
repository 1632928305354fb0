// Orders the winners that an earlier launch left in the output, one block a row.
#include "device/launch.cuh"
#include "device/sorted_tile.cuh"

namespace vortex_topk {

template <Task task, class Bits>
__global__ void __launch_bounds__(kMaxThreads) sort_kernel(const __grid_constant__ Problem p) {
  extern __shared__ RadixTile radix_tile[];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<task, Bits>(p, blockIdx.x);
  if (row.k > blockDim.x && row.k <= blockDim.x * kSortItems) {
    SortedTile<task, Bits> tile;
    tile.sort(p, row, 0, row.k, radix_tile[0], task == Task::values);
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t rank = item_slot(i);
      if (rank < row.k) store_winner<task>(row, rank, tile.positions[i], tile.fetched[i]);
    }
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
