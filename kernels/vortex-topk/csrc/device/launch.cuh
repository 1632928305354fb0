// Kernel launches with the attributes that a plan calls for.
#pragma once

#include <cuda_runtime.h>

#include "common/cuda_host.h"
#include "launchers.h"

namespace vortex_topk {

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes;
  int cluster_blocks = 0;
};

template <class... Params, class... Args>
void launch(void (*kernel)(Params...), Grid grid, const Plan& plan, cudaStream_t stream,
            const Args&... args) {
  // Always asking for the limit means that threads which race here ask for the same.
  if (grid.shared_bytes > 48 * 1024) {
    kernels::check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             plan.shared_limit),
                        "asking for shared memory");
  }
  if (grid.cluster_blocks > kPortableClusterBlocks) {
    kernels::check_cuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "asking for a wide cluster");
  }
  cudaLaunchAttribute attributes[3] = {};
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(unsigned(grid.blocks));
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  config.attrs = attributes;
  if (plan.overlaps_launches) {
    cudaLaunchAttribute& overlap = attributes[config.numAttrs++];
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.cluster_blocks) {
    cudaLaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {unsigned(grid.cluster_blocks), 1, 1};
  }
  // By default a cluster may wait for multiprocessors that another kernel holds, while others idle.
  // Pairs do so only when most are held, and would lose more by piling up.
  if (grid.cluster_blocks > 2) {
    cudaLaunchAttribute& policy = attributes[config.numAttrs++];
    policy.id = cudaLaunchAttributeClusterSchedulingPolicyPreference;
    policy.val.clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicyLoadBalancing;
  }
  kernels::check_cuda(cudaLaunchKernelEx(&config, kernel, args...), "launching a top-k kernel");
}

}  // namespace vortex_topk
