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

// How many of the best `taken` entries of two sorted runs are in the first. A whole warp calls
// this, and probes 32 splits a round, because each probe is two trips to memory.
template <class First, class Second>
TOPK_DEVICE uint32_t taken_from_first(uint32_t taken, uint32_t first_count, uint32_t second_count,
                                      First first, Second second) {
  uint32_t low = taken - min(taken, second_count), high = min(taken, first_count);
  while (low < high) {
    const uint32_t stride = ceil_div<uint32_t>(high - low, kWarp);
    const uint32_t probe = low + lane_index() * stride;
    const bool is_taken = probe < high && first(probe) < second(taken - 1 - probe);
    const uint32_t passed = __popc(__ballot_sync(kAllLanes, is_taken));
    high = min(high, low + passed * stride);
    if (passed) low += (passed - 1) * stride + 1;
  }
  return low;
}

// Merges neighbouring runs of `width` from one half into the other. A block writes kSortRun
// ranks: it finds the stretch of each run that belongs there, and merges those in shared memory.
template <class Bits>
__global__ void __launch_bounds__(kMergeThreads)
    merge_runs_kernel(const __grid_constant__ Problem p, uint32_t runs, uint32_t width, int half) {
  __shared__ uint64_t entries[kSortRun];
  __shared__ uint32_t splits[2];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<Task::values, Bits>(p, blockIdx.x / runs);
  const uint32_t start = blockIdx.x % runs * kSortRun;
  if (start >= row.k) return;
  const uint32_t count = min(row.k - start, uint32_t(kSortRun));
  const uint32_t pair = start & ~(2 * width - 1);
  const uint32_t first_count = min(row.k - pair, width);
  const uint32_t second_count = min(row.k - pair - first_count, width);
  const auto entry = [&](uint32_t i) {
    return entry_at<uint64_t>(p, row, half_of_index(row, pair + i, half));
  };

  if (warp_index() < 2) {
    const uint32_t split =
        taken_from_first(start - pair + warp_index() * count, first_count, second_count, entry,
                         [&](uint32_t i) { return entry(first_count + i); });
    if (lane_index() == 0) splits[warp_index()] = split;
  }
  __syncthreads();
  const uint32_t first = splits[0], of_first = splits[1] - first;
  const uint32_t second = first_count + (start - pair - first);
#pragma unroll
  for (uint32_t turn = 0; turn < kSortRun; turn += kMergeThreads) {
    const uint32_t i = min(turn + threadIdx.x, count - 1);
    entries[turn + threadIdx.x] = entry(i < of_first ? first + i : second + (i - of_first));
  }
  __syncthreads();

  for (uint32_t i = threadIdx.x; i < count; i += kMergeThreads) {
    const bool in_first = i < of_first;
    const uint64_t* others = entries + (in_first ? of_first : 0);
    const uint32_t other_count = in_first ? count - of_first : of_first;
    uint32_t place = in_first ? i : i - of_first;
    if (other_count) {
      place +=
          count_below(entries[i], other_count, kSortRun, [&](uint32_t j) { return others[j]; });
    }
    half_of_index(row, start + place, 1 - half) = position_in(entries[i]);
  }
}

// Turns the merged positions into the result.
template <class Bits>
__global__ void __launch_bounds__(kMergeThreads)
    write_merged_kernel(const __grid_constant__ Problem p, uint32_t blocks_per_row, int half) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const Row<Bits> row = locate_row<Task::values, Bits>(p, blockIdx.x / blocks_per_row);
  const uint32_t rank = blockIdx.x % blocks_per_row * kMergeThreads + threadIdx.x;
  if (rank < row.k) write_winner<Task::values>(row, rank, half_of_index(row, rank, half));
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
    const int64_t all_runs = int64_t(p.rows) * runs;
    launch(sort_runs_kernel<Bits>, {all_runs, threads, 0}, plan, stream, p, runs);
    if (runs == 1) return;
    int half = 0;
    for (uint32_t width = kSortRun; width < k; width *= 2, half = 1 - half) {
      launch(merge_runs_kernel<Bits>, {all_runs, kMergeThreads, 0}, plan, stream, p, runs, width,
             half);
    }
    const uint32_t blocks_per_row = ceil_div<uint32_t>(k, kMergeThreads);
    launch(write_merged_kernel<Bits>, {int64_t(p.rows) * blocks_per_row, kMergeThreads, 0}, plan,
           stream, p, blocks_per_row, half);
  });
}

}  // namespace vortex_topk
