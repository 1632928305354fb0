// The binned ways, with one cluster a row.
#include "cluster/crew.cuh"
#include "cluster/team.cuh"
#include "device/binned/kernel.cuh"

namespace vortex_topk {

// Unless it is declared to run in clusters, each of their barriers first asks whether it does.
__global__ void __launch_bounds__(kBinnedThreads, kBinnedBlocksResident) __cluster_dims__()
    split_binned_kernel(const __grid_constant__ PlainWindows call,
                        const __grid_constant__ Problem p, const __grid_constant__ Plan plan) {
  select_by_bins<ClusterCrew, ClusterTeam>(call, p, plan);
}

void launch_split_binned(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_binned_kernel<ClusterTeam>(split_binned_kernel, p, plan, stream);
}

}  // namespace vortex_topk
