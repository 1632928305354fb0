// One cluster a row, with the row in its blocks' registers. The blocks read each other's counts
// from shared memory, so a long row is still read once, in one launch.
#include "common/probe.cuh"
#include "device/launch.cuh"
#include "device/winners.cuh"

namespace vortex_topk {

struct ClusterScratch {
  uint4 totals[kWindowBins / 4];
  uint4 earlier[kWindowBins / 4];
  uint32_t best;
};

TOPK_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }
TOPK_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

template <class T>
TOPK_DEVICE T* in_block(T* local, uint32_t rank) {
  return static_cast<T*>(__cluster_map_shared_rank(local, rank));
}

TOPK_DEVICE void add_to(uint4& sum, uint4 v) {
  sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
}

TOPK_DEVICE void gather_counts(Scratch& scratch, ClusterScratch& common, uint32_t part,
                               uint32_t parts) {
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < kWindowBins / 4; i += blockDim.x) {
    uint4 total = {};
#pragma unroll 2
    for (uint32_t other = 0; other < parts; ++other) {
      const uint4 counts = *in_block(reinterpret_cast<uint4*>(scratch.bins) + i, other);
      if (other == part) common.earlier[i] = total;
      add_to(total, counts);
    }
    common.totals[i] = total;
  }
}

// Starts and ends between an arrival at the cluster's barrier and the wait for it.
template <class Bits>
TOPK_DEVICE Search search_cluster(const Problem& p, const Row<Bits>& row,
                                  const Tile<Bits, kMaxGroups>& tile, Scratch& scratch,
                                  ClusterScratch& common, uint32_t part, uint32_t parts) {
  const uint32_t best_in_warp = warp_min(tile.best_key());
  cluster_wait();
  if (lane_index() < parts) atomicMin(in_block(&common.best, lane_index()), best_in_warp);
  cluster_arrive();
  cluster_wait();
  Search search = search_below_best<Bits>(common.best, row.k, p.format);
  while (true) {
    tile.template count<kWindowBins>(scratch.bins, search.base, search.shift);
    cluster_arrive();
    cluster_wait();
    gather_counts(scratch, common, part, parts);
    cluster_arrive();
    __syncthreads();
    narrow<Bits, kWindowBins, true>(search, &common.totals[0].x, &common.earlier[0].x,
                                    &scratch.search);
    __syncthreads();
    search = scratch.search;
    if (search.done()) return search;
    cluster_wait();
    clear_bins<kWindowBins>(scratch.bins);
    __syncthreads();
  }
}

template <Task task, class Bits>
__global__ void __launch_bounds__(kMaxThreads, sizeof(Bits) == 2 ? 2 : 1)
    cluster_kernel(const __grid_constant__ Problem p, uint32_t parts) {
  __shared__ Scratch shared_scratch;
  __shared__ ClusterScratch common;
  extern __shared__ uint16_t slots[];
  Scratch& scratch = keep_address(shared_scratch);
  clear_bins<kWindowBins>(scratch.bins);
  if (threadIdx.x == 0) common.best = kPadKey<Bits>;
  cluster_arrive();
  wait_for_previous_kernel();
  let_next_kernel_start();

  const uint32_t part = __clusterRelativeBlockRank();
  const uint32_t first_slot = part * blockDim.x * kMaxGroups * kGroup;
  const Row<Bits> row = locate_row<task, Bits>(p, __clusterIdx().x);
  Tile<Bits, kMaxGroups> tile(row, first_slot);
  tile.load(p, row);
  tile.make_keys(p.format, row);

  Search search = needs_search(row) ? search_cluster(p, row, tile, scratch, common, part, parts)
                                    : settled_search(row, first_slot);
  write_tile<task>(row, tile, first_slot, search, scratch, slots);
  write_margin<task>(p, row, part * blockDim.x + threadIdx.x, parts * blockDim.x);
  // A block's shared memory must outlive the other blocks' reads of it.
  cluster_wait();
}

void launch_cluster(const Problem& p, const Plan& plan, cudaStream_t stream) {
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    const auto kernel = p.task == Task::values ? cluster_kernel<Task::values, Bits>
                                               : cluster_kernel<Task::pages, Bits>;
    const Grid grid = {int64_t(p.rows) * plan.parts, plan.threads, plan.shared_bytes, plan.parts};
    launch(kernel, grid, plan, stream, p, uint32_t(plan.parts));
  });
}

// Asks for the largest cluster that a plan uses, which a small slice of a GPU may not have room
// for.
bool can_launch_clusters() {
  cudaLaunchAttribute cluster = {};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {kMaxClusterBlocks, 1, 1};
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(kMaxClusterBlocks);
  config.blockDim = dim3(kMaxThreads);
  config.attrs = &cluster;
  config.numAttrs = 1;
  int clusters = 0;
  const cudaError_t status =
      cudaOccupancyMaxActiveClusters(&clusters, cluster_kernel<Task::values, uint32_t>, &config);
  if (status != cudaSuccess) cudaGetLastError();
  return status == cudaSuccess && clusters > 0;
}

}  // namespace vortex_topk

KERNEL_GROUP_PROBE(vortex_topk::cluster_kernel<vortex_topk::Task::pages, uint16_t>)
