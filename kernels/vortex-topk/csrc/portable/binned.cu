// The binned ways, with one block a row.
#include "device/binned/kernel.cuh"

void vortex_topk::launch_binned(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_with_crew<LoneCrew, LoneBlock>(p, plan, stream);
}
