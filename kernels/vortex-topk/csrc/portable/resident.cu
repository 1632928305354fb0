// One block a row, with the row in registers: the scores are read once.
#include <type_traits>

#include "common/probe.cuh"
#include "device/launch.cuh"
#include "device/merge.cuh"
#include "device/stream.cuh"

namespace vortex_topk {

// The page ids of a thread's slots, and one of the margin. Fetching them all during the search
// saves a trip to memory after it. The plan asks for this only where pages line up with slots.
template <int kGroups>
class HeldPages {
 public:
  template <class Bits>
  TOPK_DEVICE void load(const Problem& p, const Row<Bits>& row) {
    const int4* from = reinterpret_cast<const int4*>(row.pages - row.skew) + threadIdx.x * kVectors;
    const int32_t left = row.count ? row.skew + row.count - threadIdx.x * kVectors * 4 : 0;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (4 * v < left) vectors_[v] = from[v];
    }
    if (threadIdx.x < margin_size<Task::pages>(p, row)) margin_ = margin_page(p, row, threadIdx.x);
  }

  template <class Bits>
  TOPK_DEVICE void write(const Problem& p, const Row<Bits>& row, Winners winners) const {
    uint32_t rank = winners.rank;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const int32_t pages[] = {vectors_[v].x, vectors_[v].y, vectors_[v].z, vectors_[v].w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        append_if(winners.mask & 1u << (4 * v + i), row.out_pages, rank, pages[i]);
      }
    }
    if (threadIdx.x < margin_size<Task::pages>(p, row)) {
      margin_slot(p, row, threadIdx.x) = margin_;
      write_margin<Task::pages>(p, row, threadIdx.x + blockDim.x, blockDim.x);
    }
  }

 private:
  static constexpr int kVectors = kGroups * kGroup / 4;

  int4 vectors_[kVectors];
  int32_t margin_;
};

template <Task task, bool kSieved, class Bits>
TOPK_DEVICE void write_listed(const Problem& p, const Plan& plan, const Row<Bits>& row,
                              char* shared) {
  const uint16_t* slots = reinterpret_cast<uint16_t*>(shared);
  const auto position_of = [&](uint32_t rank) { return real_slot(p, row, slots[rank]) - row.skew; };
  if ((task == Task::values || task == Task::packed) && p.sorted && !plan.sorts_apart) {
    using Entry =
        std::conditional_t<sort_entry_bytes(sizeof(Bits), kSieved) == 4, uint32_t, uint64_t>;
    const Entry* sorted = sort_in_shared(
        p, row, row.k, reinterpret_cast<Entry*>(shared + plan.sort_offset), position_of);
    write_winners<task>(row, 0, row.k, [&](uint32_t rank) { return position_in(sorted[rank]); });
  } else {
    write_winners<task, task == Task::packed>(row, 0, row.k, position_of);
  }
}

struct ResidentShared {
  Scratch scratch;
  alignas(16) char winners[16];  // as many bytes as the plan says
};

// Forty registers let three blocks of 512 threads share a multiprocessor.
template <Task task, class Bits, int kGroups, bool kSieved = false>
__global__ void __maxnreg__(sizeof(Bits) == 2 && kGroups == kMaxGroups ? 40 : 64)
    resident_kernel(const __grid_constant__ Problem p, const __grid_constant__ Plan plan) {
  constexpr bool kCanHoldPages = task == Task::pages && kGroups == 1;
  extern __shared__ ResidentShared dynamic_shared[];
  ResidentShared& shared = keep_address(dynamic_shared[0]);
  clear_bins<kWindowBins>(shared.scratch.bins);

  // All that needs no memory comes before the wait, where it overlaps the previous kernel.
  Row<Bits> row;
  if constexpr (task == Task::packed) {
    wait_for_previous_kernel();
    let_next_kernel_start();
    row = locate_packed_row<Bits>(p, blockIdx.x);
    if (row.k == 0) return;
    if (row.skew + row.count > blockDim.x * kGroups * kGroup || row.k > plan.winner_capacity) {
      select_oversized_row(p, row, shared.scratch, reinterpret_cast<uint16_t*>(shared.winners));
      if (plan.sorts_apart) return;
      __syncthreads();
      return order_stored_winners<task>(p, row, reinterpret_cast<uint64_t*>(shared.winners),
                                        plan.shared_bytes);
    }
  } else if constexpr (task == Task::windows) {
    row = locate_full_window<Bits>(p, blockIdx.x);
  } else {
    row = locate_full_row<task, Bits>(p, blockIdx.x);
    compute_now(row.skew);
    if constexpr (kCanHoldPages) compute_now(row.out_pages);
  }
  Tile<Bits, kGroups> tile(row, 0);
  if constexpr (task == Task::packed) {
    tile.load(p, row);
  } else if constexpr (task == Task::windows) {
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (plan.loads_early) tile.load(p, row);
    row = locate_window<Bits>(p, blockIdx.x, p.lengths[blockIdx.x]);
    if (!plan.loads_early) {
      tile = {row, 0};
      tile.load(p, row);
    }
    prefetch_pages(row);
  } else if constexpr (kSieved) {
    wait_for_previous_kernel();
    let_next_kernel_start();
    row = sieved_row(p, locate_row<task, Bits>(p, blockIdx.x), blockIdx.x);
    tile.load(p, row);
  } else {
    // Loading the whole row without waiting for its length saves a trip to memory.
    const bool early = kGroups < kMaxGroups || plan.loads_early;
    const bool has_length = task == Task::pages || p.lengths;
    const int32_t* length = p.lengths + blockIdx.x;
    compute_now(length);
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (has_length && !early) set_length<task>(p, row, *length);
    tile.load(p, row);
    if (has_length && early) set_length<task>(p, row, *length);
  }

  tile.make_keys(p.format, row);
  HeldPages<kGroups> pages;
  const bool holds_pages = kCanHoldPages && plan.holds_pages;
  if (holds_pages) pages.load(p, row);

  Search search = search_tile(p, row, tile, shared.scratch);
  const Winners winners = rank_winners(tile.compare(search.base), search, shared.scratch);
  if (holds_pages) return pages.write(p, row, winners);
  list_winners<kGroups>(winners, reinterpret_cast<uint16_t*>(shared.winners));
  write_listed<task, kSieved>(p, plan, row, shared.winners);
  if constexpr (kSieved) row = locate_row<task, Bits>(p, blockIdx.x);
  // The last threads are the least likely to have had a winner to write.
  write_margin<task>(p, row, blockDim.x - 1 - threadIdx.x, blockDim.x);
}

void launch_resident(const Problem& p, const Plan& plan, cudaStream_t stream) {
  with_task(p.task, [&](auto tag) {
    with_bits(p.format, [&](auto bits) {
      constexpr Task task = decltype(tag)::value;
      using Bits = decltype(bits);
      const auto kernel = p.chunks           ? resident_kernel<task, Bits, 4, can_sieve(task)>
                          : plan.groups == 1 ? resident_kernel<task, Bits, 1>
                          : plan.groups == 2 ? resident_kernel<task, Bits, 2>
                                             : resident_kernel<task, Bits, 4>;
      launch(kernel, {p.rows, plan.threads, sizeof(ResidentShared) + plan.shared_bytes}, plan,
             stream, p, plan);
    });
  });
}

// Code built for an older target has no wait in it, even when a newer GPU runs it from PTX. Drivers
// before CUDA 12.3 cannot capture an overlapped launch in a graph.
bool can_overlap_launches() {
  cudaFuncAttributes attributes;
  kernels::check_cuda(cudaFuncGetAttributes(&attributes, resident_kernel<Task::pages, uint16_t, 1>),
                      "loading the top-k kernels");
  int driver = 0;
  kernels::check_cuda(cudaDriverGetVersion(&driver), "reading the driver's version");
  return attributes.ptxVersion >= 90 && driver >= 12030;
}

}  // namespace vortex_topk

KERNEL_GROUP_PROBE(vortex_topk::resident_kernel<vortex_topk::Task::pages, uint16_t, 1>)
