// The binned ways, with one cluster a row.
#include "cluster/crew.cuh"
#include "cluster/team.cuh"
#include "device/binned/kernel.cuh"

void vortex_topk::launch_split_binned(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_with_crew<ClusterCrew, ClusterTeam>(p, plan, stream);
}
