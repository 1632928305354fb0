// Barriers in shared memory that count bytes as they arrive, from sm_90 on.
#pragma once

#include <cstdint>

namespace kernels {

// A barrier is named by its address in the block's shared memory.
__device__ __forceinline__ void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

__device__ __forceinline__ void publish_barriers_to_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ __forceinline__ void arrive_expecting(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Another block of the cluster may have sent the bytes, and its writes are released at cluster
// scope, so the wait must acquire at that scope too: the instruction's default is the block's.
// Limiting the acquire to shared memory spares the L1 cache, which a full one would empty.
__device__ __forceinline__ bool try_wait_barrier(uint32_t barrier, uint32_t phase) {
  uint32_t complete;
  asm volatile(
      "{ .reg .pred p;\n"
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
      "mbarrier.try_wait.parity.relaxed.cluster.shared::cta.b64 p, [%1], %2;\n"
      "fence.acquire.sync_restrict::shared::cluster.cluster;\n"
#else
      "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2;\n"
#endif
      "selp.b32 %0, 1, 0, p; }"
      : "=r"(complete)
      : "r"(barrier), "r"(phase)
      : "memory");
  return complete;
}

__device__ __forceinline__ void wait_barrier(uint32_t barrier, uint32_t phase) {
  while (!try_wait_barrier(barrier, phase)) {
  }
}

}  // namespace kernels
