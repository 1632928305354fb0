// The gather and aimed strategies, with one block a row.
#include "device/single_read.cuh"

void vortex_topk::launch_single_read(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_with_team<LoneBlock>(p, plan, stream);
}
