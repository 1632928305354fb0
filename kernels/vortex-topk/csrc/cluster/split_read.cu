// The gather and aimed strategies, with one cluster a row.
#include "cluster/team.cuh"
#include "device/single_read.cuh"

void vortex_topk::launch_split_read(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_with_team<ClusterTeam>(p, plan, stream);
}
