// Inline PTX for sm_90a: bulk tensor copies and warpgroup matrix products.
#pragma once

#include <cuda.h>

#include "common/barriers.cuh"
#include "device/elements.cuh"

namespace vsa::wgmma {

using kernels::arrive_expecting;
using kernels::init_barrier;
using kernels::publish_barriers_to_cluster;
using kernels::wait_barrier;

// True in one lane of the warp.
VSA_DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// The two halves of a barrier for all threads of the cluster, whose reads of their stages then
// precede later copies. Only shared memory is released: a general release would wait for global
// memory in every step.
VSA_DEVICE void arrive_in_cluster() {
#if CUDA_VERSION >= 12080
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive.release.aligned;" ::: "memory");
#endif
}

VSA_DEVICE void wait_for_cluster() {
  asm volatile("barrier.cluster.wait.acquire.aligned;" ::: "memory");
}

// The wait for copies that this thread block started itself. Unlike wait_barrier it needs no
// fence, which would stall until all of the thread's other accesses are done.
VSA_DEVICE void wait_within_block(uint32_t barrier, uint32_t phase) {
  uint32_t complete;
  do {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.acquire.cta.shared::cta.b64 p, [%1], %2;"
        " selp.b32 %0, 1, 0, p; }"
        : "=r"(complete)
        : "r"(barrier), "r"(phase)
        : "memory");
  } while (!complete);
}

VSA_DEVICE void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Orders this thread's ordinary shared-memory accesses with bulk copies and wgmma.
VSA_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

VSA_DEVICE void store_16_zeros(uint32_t shared, bool wanted) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %1, 0; @p st.shared.v4.b32 [%0], {0, 0, 0, 0}; }" ::"r"(
          shared),
      "r"(int{wanted})
      : "memory");
}

// Copies the box of a 5-D map that starts at (0, 0, 0, fourth, fifth).
VSA_DEVICE void copy_box(uint32_t shared, const CUtensorMap* map, int fourth, int fifth,
                         uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %2, %2, %3, %4}], [%5];" ::"r"(shared),
      "l"(map), "r"(0), "r"(fourth), "r"(fifth), "r"(barrier)
      : "memory");
}

// The same, to the same address and barrier in both thread blocks of the cluster.
VSA_DEVICE void multicast_box(uint32_t shared, const CUtensorMap* map, int fourth, int fifth,
                              uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %2, %2, %3, %4}], [%5], %6;" ::"r"(shared),
      "l"(map), "r"(0), "r"(fourth), "r"(fifth), "r"(barrier), "h"(uint16_t{0b11})
      : "memory");
}

VSA_DEVICE void copy_range(uint32_t shared, const void* global, int bytes, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared),
      "l"(global), "r"(bytes), "r"(barrier)
      : "memory");
}

// The same, to both thread blocks of the cluster.
VSA_DEVICE void multicast_range(uint32_t shared, const void* global, int bytes, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;" ::"r"(shared),
      "l"(global), "r"(bytes), "r"(barrier), "h"(uint16_t{0b11})
      : "memory");
}

VSA_DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

VSA_DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
VSA_DEVICE void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of these registers across a fence or a wait.
template <int kCount>
VSA_DEVICE void pin(float (&registers)[kCount]) {
#pragma unroll
  for (float& value : registers) asm volatile("" : "+f"(value)::"memory");
}

template <int kCount>
VSA_DEVICE void pin(uint32_t (&registers)[kCount]) {
#pragma unroll
  for (uint32_t& value : registers) asm volatile("" : "+r"(value)::"memory");
}

template <int kCount>
VSA_DEVICE void pin(int (&registers)[kCount]) {
#pragma unroll
  for (int& value : registers) asm volatile("" : "+r"(value)::"memory");
}

enum class Swizzle : uint32_t { none = 0, bytes_128 = 1 };

// Describes a matrix in shared memory. Only the low word varies.
class Descriptor {
 public:
  VSA_DEVICE Descriptor(uint32_t address, uint32_t leading_bytes, uint32_t stride_bytes,
                        Swizzle swizzle)
      : low_((address & 0x3ffff) >> 4 | leading_bytes >> 4 << 16),
        high_(stride_bytes >> 4 | uint32_t(swizzle) << 30) {}

  VSA_DEVICE uint64_t at(uint32_t byte_offset) const {
    return uint64_t{high_} << 32 | (low_ + (byte_offset >> 4));
  }

 private:
  uint32_t low_, high_;
};

#define VSA_4(kind, d, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3])
#define VSA_16(kind, d, i) \
  VSA_4(kind, d, i), VSA_4(kind, d, i + 4), VSA_4(kind, d, i + 8), VSA_4(kind, d, i + 12)
#define VSA_32(d, i) VSA_16("+f", d, i), VSA_16("+f", d, i + 16)
#define VSA_FIRST_32                                                                      \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
  "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define VSA_NEXT_32                                                                       \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, " \
  "%49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define VSA_WGMMA(shape, type, adds)                                                             \
  "{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned." shape ".f32." type \
  "." type
#define VSA_FOR_TYPE(T, statement) \
  if constexpr (kIsHalf<T>) {      \
    statement("f16");              \
  } else {                         \
    statement("bf16");             \
  }

// Each of these is d = a b, or d += a b if `adds`, for 64 rows and a depth of 16. The rows of b
// in shared memory are columns of d; with kTransposed they run along the depth instead.

#define VSA_SHARED_64(type)                                                 \
  asm volatile(VSA_WGMMA("m64n64k16", type, "%34") " {" VSA_FIRST_32        \
                                                   "}, %32, %33, p, 1, 1, " \
                                                   "0, 0; }"                \
               : VSA_32(d, 0)                                               \
               : "l"(a), "l"(b), "r"(int{adds}))

template <class T>
VSA_DEVICE void multiply(float (&d)[32], uint64_t a, uint64_t b,
                         bool adds){VSA_FOR_TYPE(T, VSA_SHARED_64)}
#define VSA_REGISTERS_64(type)                                                       \
  asm volatile(VSA_WGMMA("m64n64k16", type, "%37") " {" VSA_FIRST_32                 \
                                                   "}, {%32, %33, %34, %35}, "       \
                                                   "%36, p, 1, 1, %38; }"            \
               : VSA_32(d, 0)                                                        \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), \
                 "n"(int{kTransposed}))

template <class T, bool kTransposed>
VSA_DEVICE void multiply(float (&d)[32], const uint32_t* a, uint64_t b,
                         bool adds){VSA_FOR_TYPE(T, VSA_REGISTERS_64)}

#define VSA_REGISTERS_128(type)                                                                  \
  asm volatile(VSA_WGMMA("m64n128k16", type, "%69") " {" VSA_FIRST_32 ", " VSA_NEXT_32           \
                                                    "}, "                                        \
                                                    "{%64, %65, %66, %67}, %68, p, 1, 1, %70; }" \
               : VSA_32(d, 0), VSA_32(d, 32)                                                     \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}),             \
                 "n"(int{kTransposed}))

template <class T, bool kTransposed>
VSA_DEVICE void multiply(float (&d)[64], const uint32_t* a, uint64_t b,
                         bool adds){VSA_FOR_TYPE(T, VSA_REGISTERS_128)}

// The same for a depth of 32: of INT8, and of FP8.

VSA_DEVICE void multiply(int (&d)[64], uint64_t a, uint64_t b, bool adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %66, 0;"
      " wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8"
      " {" VSA_FIRST_32 ", " VSA_NEXT_32 "}, %64, %65, p; }"
      : VSA_16("+r", d, 0), VSA_16("+r", d, 16), VSA_16("+r", d, 32), VSA_16("+r", d, 48)
      : "l"(a), "l"(b), "r"(int{adds}));
}

VSA_DEVICE void multiply(float (&d)[68], const uint32_t* a, uint64_t b, bool adds) {
  asm volatile(VSA_WGMMA("m64n136k32", "e4m3",
                         "%73") " {" VSA_FIRST_32 ", " VSA_NEXT_32
                                ", %64, %65, %66, %67}, {%68, %69, %70, %71}, %72, p, 1, 1; }"
               : VSA_32(d, 0), VSA_32(d, 32), VSA_4("+f", d, 64)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}));
}

#undef VSA_REGISTERS_128
#undef VSA_REGISTERS_64
#undef VSA_SHARED_64
#undef VSA_FOR_TYPE
#undef VSA_WGMMA
#undef VSA_NEXT_32
#undef VSA_FIRST_32
#undef VSA_32
#undef VSA_16
#undef VSA_4

}  // namespace vsa::wgmma
