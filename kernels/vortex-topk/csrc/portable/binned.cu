// The binned ways, with one block a row.
#include "device/binned/kernel.cuh"

namespace vortex_topk {

__global__ void __launch_bounds__(kBinnedThreads, kBinnedBlocksResident)
    binned_kernel(const __grid_constant__ PlainWindows call, const __grid_constant__ Problem p,
                  const __grid_constant__ Plan plan) {
  select_by_bins<LoneCrew, LoneBlock>(call, p, plan);
}

void launch_binned(const Problem& p, const Plan& plan, cudaStream_t stream) {
  launch_binned_kernel<LoneBlock>(binned_kernel, p, plan, stream);
}

}  // namespace vortex_topk
