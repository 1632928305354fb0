// Launches a grid of thread blocks, or of warps.
#pragma once

#include <climits>
#include <stdexcept>

#include "common/cuda_host.h"
#include "device/threads.cuh"

namespace vsa {

inline int current_device() {
  int device;
  kernels::check_cuda(cudaGetDevice(&device), "finding the current device");
  return device;
}

struct Grid {
  int64_t thread_blocks;
  size_t shared_bytes = 0;
  int threads = kThreads;
  int layers = 1;  // of that many thread blocks, which blockIdx.y counts
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
            const Arguments&... arguments) {
  if (grid.thread_blocks == 0) return;
  if (grid.thread_blocks > INT_MAX) {
    throw std::runtime_error("vsa_kernel: too many blocks for one launch; split the batch");
  }
  if (grid.shared_bytes > 0) {
    kernels::check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                             grid.shared_bytes),
                        "reserving shared memory for a vsa_kernel kernel");
  }
  const cudaLaunchConfig_t config = {dim3(grid.thread_blocks, grid.layers), dim3(grid.threads),
                                     grid.shared_bytes, stream};
  kernels::check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...),
                      "launching a vsa_kernel kernel");
}

template <class... Parameters, class... Arguments>
void launch_warps(void (*kernel)(Parameters...), int64_t warps, cudaStream_t stream,
                  const Arguments&... arguments) {
  launch(kernel, {(warps + kWarps - 1) / kWarps}, stream, arguments...);
}

}  // namespace vsa
