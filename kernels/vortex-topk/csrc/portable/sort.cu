// Orders winners that an earlier launch left in the output, in position order. It needs no
// workspace: the two halves of each int64 index are the two buffers of a merge sort.
#include "device/launch.cuh"
#include "device/sort.cuh"

namespace vortex_topk {

constexpr int kMergeThreads = 256;
constexpr uint32_t kBufferBytes = 2 * kSortRun * sizeof(uint64_t);

template <class Bits>
TOPK_DEVICE uint32_t& half_of_index(const Row<Bits>& row, uint32_t rank, int half) {
  return reinterpret_cast<uint32_t*>(row.out_indices + rank)[half];
}

template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    sort_packed_kernel(const __grid_constant__ Problem p) {
  __shared__ __align__(16) uint64_t buffer[2 * kSortRun];
  wait_for_previous_kernel();
  let_next_kernel_start();
  order_packed_row(p, locate_row<Task::packed, Bits>(p, blockIdx.x), buffer, kBufferBytes);
}

// Sorts one run of a row. With one run a row, that is the result.
template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    sort_runs_kernel(const __grid_constant__ Problem p, uint32_t runs) {
  __shared__ __align__(16) uint64_t buffer[2 * kSortRun];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<Task::values, Bits>(p, blockIdx.x / runs);
  const uint32_t first = blockIdx.x % runs * kSortRun;
  const uint32_t count = min(row.k - min(first, row.k), uint32_t(kSortRun));
  const uint64_t* sorted = sort_in_shared(
      p, row, count, buffer, [&](uint32_t i) { return half_of_index(row, first + i, 0); });
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
    write_winner<Task::values>(row, first + i, position_in(sorted[i]));
  }
}

// Merges runs of `width` from one half into the other. Once a run spans the row, writes the result.
template <class Bits>
__global__ void __launch_bounds__(kMergeThreads)
    merge_runs_kernel(const __grid_constant__ Problem p, uint32_t blocks_per_row, uint32_t width,
                      int half) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<Task::values, Bits>(p, blockIdx.x / blocks_per_row);
  const uint32_t rank = blockIdx.x % blocks_per_row * kMergeThreads + threadIdx.x;
  if (rank >= row.k) return;
  const uint32_t position = half_of_index(row, rank, half);
  if (width >= uint32_t(p.k)) return write_winner<Task::values>(row, rank, position);
  const uint32_t place = merged_place(
      rank, entry_at<uint64_t>(p, row, position), row.k, width,
      [&](uint32_t other) { return entry_at<uint64_t>(p, row, half_of_index(row, other, half)); });
  half_of_index(row, place, 1 - half) = position;
}

void launch_sort(const Problem& p, const Plan& plan, cudaStream_t stream) {
  const int expected = p.k == kFromSpans ? kMaxThreads : lesser(p.k, kMaxThreads);
  const int threads = round_up(greater(expected, 1), kWarp);
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    if (p.task == Task::packed) {
      return launch(sort_packed_kernel<Bits>, {p.rows, threads, 0}, plan, stream, p);
    }
    const uint32_t k = p.k, runs = ceil_div<uint32_t>(k, kSortRun);
    launch(sort_runs_kernel<Bits>, {int64_t(p.rows) * runs, threads, 0}, plan, stream, p, runs);
    if (runs == 1) return;
    const uint32_t blocks_per_row = ceil_div<uint32_t>(k, kMergeThreads);
    const Grid grid = {int64_t(p.rows) * blocks_per_row, kMergeThreads, 0};
    int half = 0;
    for (uint32_t width = kSortRun;; width *= 2, half = 1 - half) {
      launch(merge_runs_kernel<Bits>, grid, plan, stream, p, blocks_per_row, width, half);
      if (width >= k) return;
    }
  });
}

}  // namespace vortex_topk
