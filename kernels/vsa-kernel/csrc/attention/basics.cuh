// Thread coordinates, 16-bit element types and tensor addressing, for every kernel.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <climits>
#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "common/cuda_host.h"
#include "launch.h"

#define VSA_DEVICE __device__ __forceinline__

namespace vsa {

constexpr int kWarpSize = 32;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr unsigned kAllLanes = 0xffffffffu;

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

VSA_DEVICE int lane_index() { return threadIdx.x % kWarpSize; }

// Tells the compiler that a value is the same in all lanes.
VSA_DEVICE int warp_uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

VSA_DEVICE int warp_index() { return warp_uniform(threadIdx.x / kWarpSize); }

// For kernels that give each warp one item of work.
VSA_DEVICE int64_t global_warp_index() { return int64_t{blockIdx.x} * kWarps + warp_index(); }

VSA_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, __half>;

template <class T>
VSA_DEVICE uint32_t pack(float low, float high) {
  uint32_t pair;
  if constexpr (kIsHalf<T>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <class T>
VSA_DEVICE float2 unpack(uint32_t pair) {
  if constexpr (kIsHalf<T>) {
    return {__half2float(__ushort_as_half(pair & 0xffff)),
            __half2float(__ushort_as_half(pair >> 16))};
  } else {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
  }
}

// One attention head of one batch entry.
struct Head {
  int flat, batch, index;

  VSA_DEVICE Head(int flat_index, int heads)
      : flat(flat_index), batch(flat_index / heads), index(flat_index % heads) {}

  // The start of a row, as an array of `Unit`.
  template <class Unit>
  VSA_DEVICE Unit* row(const Rows& rows, int row_index) const {
    const int64_t offset =
        batch * rows.batch_stride + index * rows.head_stride + row_index * rows.row_stride;
    return reinterpret_cast<Unit*>(static_cast<uint16_t*>(rows.data) + offset);
  }
};

VSA_DEVICE int clamp(int value, int low, int high) { return min(max(value, low), high); }

// Sizes come from the caller and cannot be checked without synchronising, so they are clamped.
VSA_DEVICE int valid_in_block(const Tiling& tiling, int block) {
  const int volume = kTileRows << tiling.shift;
  return clamp(tiling.sizes ? __ldg(tiling.sizes + block) : tiling.valid_rows - block * volume, 0,
               volume);
}

VSA_DEVICE int valid_in_tile(const Tiling& tiling, int tile) {
  const int rows_before = (tile & ((1 << tiling.shift) - 1)) * kTileRows;
  return clamp(valid_in_block(tiling, tile >> tiling.shift) - rows_before, 0, kTileRows);
}

template <class T>
struct Type {
  using type = T;
};

// Calls `body(Type<element>, integral_constant<dim>)`.
template <class Body>
void with_element_and_dim(const Shape& shape, Body body) {
  const auto with_dim = [&](auto element) {
    if (shape.dim == 64) {
      body(element, std::integral_constant<int, 64>{});
    } else {
      body(element, std::integral_constant<int, 128>{});
    }
  };
  if (shape.dtype == Dtype::float16) {
    with_dim(Type<__half>{});
  } else {
    with_dim(Type<__nv_bfloat16>{});
  }
}

struct Grid {
  int64_t thread_blocks;
  size_t shared_bytes = 0;
  bool paired = false;  // into clusters of two, which needs sm_90
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
            const Arguments&... arguments) {
  if (grid.thread_blocks == 0) return;
  if (grid.thread_blocks > INT_MAX) {
    throw std::runtime_error("vsa_kernel: too many blocks for one launch; split the batch");
  }
  cudaLaunchAttribute cluster = {};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {2, 1, 1};
  const cudaLaunchConfig_t config = {dim3(grid.thread_blocks), dim3(kThreads), grid.shared_bytes,
                                     stream, &cluster, grid.paired ? 1u : 0u};
  kernels::check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...),
                      "launching a vsa_kernel kernel");
}

template <class... Parameters, class... Arguments>
void launch_warps(void (*kernel)(Parameters...), int64_t warps, cudaStream_t stream,
                  const Arguments&... arguments) {
  launch(kernel, {(warps + kWarps - 1) / kWarps}, stream, arguments...);
}

}  // namespace vsa
