// Instructions that only some targets have, each with its stand-in for the others.
#pragma once

#include <cuda_runtime.h>

#include "plan.h"

#define TOPK_DEVICE __device__ __forceinline__

namespace vortex_topk {

constexpr uint32_t kAllLanes = 0xFFFFFFFFu;

TOPK_DEVICE uint32_t lane_index() { return threadIdx.x % kWarp; }
TOPK_DEVICE uint32_t warp_index() { return threadIdx.x / kWarp; }
TOPK_DEVICE uint32_t warp_count() { return blockDim.x / kWarp; }

// For what all lanes agree on. It tells the compiler that a branch on it never splits the warp.
TOPK_DEVICE uint32_t uniform(uint32_t x) { return __shfl_sync(kAllLanes, x, 0); }
TOPK_DEVICE uint32_t uniform_warp_index() { return uniform(warp_index()); }

TOPK_DEVICE uint32_t warp_sum(uint32_t x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, x);
#else
  for (int step = 1; step < kWarp; step *= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
#endif
}

template <class Word>
TOPK_DEVICE Word warp_min(Word x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, x);
#else
  for (int step = 1; step < kWarp; step *= 2) x = min(x, __shfl_xor_sync(kAllLanes, x, step));
  return x;
#endif
}

TOPK_DEVICE uint32_t warp_max(uint32_t x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, x);
#else
  return ~warp_min(~x);
#endif
}

// The shuffle's own predicate says whether a lane lies that far below, which saves a compare.
TOPK_DEVICE uint32_t add_lane_below(uint32_t x, int distance) {
  asm volatile(
      "{ .reg .pred p; .reg .u32 t;\n"
      "shfl.sync.up.b32 t|p, %0, %1, 0, 0xffffffff;\n"
      "@p add.u32 %0, %0, t; }"
      : "+r"(x)
      : "r"(distance));
  return x;
}

TOPK_DEVICE uint32_t warp_inclusive_sum(uint32_t x) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) x = add_lane_below(x, step);
  return x;
}

// The lanes in which `flag` is zero if it is zero here, and otherwise those in which it is not.
TOPK_DEVICE uint32_t lanes_that_agree(uint32_t flag) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // This form is shorter, but Blackwell's assembler runs out of predicates on it. Only sm_90a code
  // can never reach that assembler as PTX.
  uint32_t lanes;
  asm volatile(
      "{ .reg .pred p;\n"
      "setp.ne.u32 p, %1, 0;\n"
      "vote.sync.ballot.b32 %0, p, 0xffffffff;\n"
      "@!p not.b32 %0, %0; }"
      : "=r"(lanes)
      : "r"(flag));
  return lanes;
#else
  const uint32_t lanes = __ballot_sync(kAllLanes, flag);
  return flag ? lanes : ~lanes;
#endif
}

TOPK_DEVICE uint32_t highest_bit(uint32_t x) {
  asm("bfind.u32 %0, %0;" : "+r"(x));
  return x;
}

// A pair is two 16-bit numbers in one word.
TOPK_DEVICE uint32_t pair_of(uint32_t x) { return __byte_perm(x, 0, 0x1010); }

// All ones in each half whose top bit is set.
TOPK_DEVICE uint32_t pair_signs(uint32_t pair) {
  uint32_t signs;
  asm("prmt.b32 %0, %1, 0, 0xbb99;" : "=r"(signs) : "r"(pair));
  return signs;
}

// Adding zero turns -0 into +0 and every NaN into the one positive NaN, and keeps subnormals.
TOPK_DEVICE uint32_t canonical_fp32(uint32_t bits) {
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+r"(bits));
  return bits;
}

TOPK_DEVICE uint32_t canonical_fp16_pair(uint32_t pair) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
}

TOPK_DEVICE uint32_t canonical_bf16_pair(uint32_t pair) {
#if __CUDA_ARCH__ >= 800
  constexpr uint32_t kOnes = 0x3F803F80;
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(kOnes), "r"(0));
  return pair;
#else
  return __byte_perm(canonical_fp32(pair << 16), canonical_fp32(pair & 0xFFFF0000u), 0x7632);
#endif
}

// a * b + c, clamped to 0..1. NaN gives 0.
TOPK_DEVICE float saturated_fma(float a, float b, float c) {
  asm("fma.rn.sat.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
  return a;
}

TOPK_DEVICE float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Rounds both down into 0..255, with NaN as 0, and shifts them into a word. It is one instruction
// on most targets.
TOPK_DEVICE uint32_t shift_in_bytes(uint32_t word, float high, float low) {
  asm("{ .reg .s32 high, low;\n"
      "cvt.rzi.s32.f32 high, %1;\n"
      "cvt.rzi.s32.f32 low, %2;\n"
      "cvt.pack.sat.u8.s32.b32 %0, high, low, %0; }"
      : "+r"(word)
      : "f"(high), "f"(low));
  return word;
}

// count -= a < b, through the borrow, so that several such comparisons overlap.
TOPK_DEVICE void decrement_if_below(uint32_t& count, uint64_t a, uint64_t b) {
  asm("{ .reg .u64 rest; sub.cc.u64 rest, %1, %2; subc.u32 %0, %0, 0; }"
      : "+r"(count)
      : "l"(a), "l"(b));
}

// Stops the compiler from putting off, or repeating, the sums that led to a value.
template <class T>
TOPK_DEVICE void compute_now(T*& global) {
  asm volatile("" : "+l"(global));
  __builtin_assume(__isGlobal(global));
}

TOPK_DEVICE void compute_now(uint32_t& x) { asm volatile("" : "+r"(x)); }
TOPK_DEVICE void compute_now(float& x) { asm volatile("" : "+f"(x)); }

TOPK_DEVICE uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

// From sm_90 a shared variable's address involves a slow special register. This reads it once.
template <class T>
TOPK_DEVICE T& keep_address(T& shared) {
  uint32_t address = shared_address(&shared);
  compute_now(address);
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

TOPK_DEVICE void increment_shared(uint32_t address) {
  asm volatile("red.shared.add.u32 [%0], 1;" ::"r"(address) : "memory");
}

// if (address < end) *address = value, with no branch.
TOPK_DEVICE void store_shared_below(uint32_t end, uint32_t address, uint2 value) {
  asm volatile(
      "{ .reg .pred p; setp.lt.u32 p, %0, %1; @p st.shared.v2.u32 [%0], {%2, %3}; }" ::"r"(address),
      "r"(end), "r"(value.x), "r"(value.y)
      : "memory");
}

// if (condition) global[index++] = value, in half the instructions that the compiler finds.
TOPK_DEVICE void append_if(uint32_t condition, int32_t* global, uint32_t& index, int32_t value) {
  asm volatile(
      "{ .reg .pred p; .reg .u64 to;\n"
      "setp.ne.u32 p, %1, 0;\n"
      "mad.wide.u32 to, %0, 4, %2;\n"
      "@p st.global.u32 [to], %3;\n"
      "@p add.u32 %0, %0, 1; }"
      : "+r"(index)
      : "r"(condition), "l"(__cvta_generic_to_global(global)), "r"(value)
      : "memory");
}

// For an index below 2^30. An offset of 32 bits takes fewer instructions.
TOPK_DEVICE void store_if(uint32_t condition, int32_t* global, uint32_t index, int32_t value) {
  if (condition) *reinterpret_cast<int32_t*>(reinterpret_cast<char*>(global) + 4 * index) = value;
}

// None of these three branches.
TOPK_DEVICE void append_shared_if(uint32_t condition, uint32_t& address, uint64_t value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.shared.u64 [%0], %2; @p add.u32 %0, %0, 8; }"
      : "+r"(address)
      : "r"(condition), "l"(value)
      : "memory");
}

TOPK_DEVICE void prepend_shared_if(uint32_t condition, uint32_t& address, uint32_t value) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; @p st.shared.u32 [%0 + -4], %2; @p sub.u32 %0, %0, 4; "
      "}"
      : "+r"(address)
      : "r"(condition), "r"(value)
      : "memory");
}

TOPK_DEVICE void load_shared_if(uint32_t condition, uint32_t address, uint32_t& half_word) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p ld.shared.u16 %0, [%2]; }"
               : "+r"(half_word)
               : "r"(condition), "r"(address)
               : "memory");
}

// For what no one in the block will read again.
TOPK_DEVICE uint4 load_once(const uint4* global) {
  uint4 v;
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(__cvta_generic_to_global(global)));
  return v;
}

// For what another kernel may be writing. It leaves no stale copy in L1.
TOPK_DEVICE int32_t peek(const int32_t* global) {
  int32_t x;
  asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];"
               : "=r"(x)
               : "l"(__cvta_generic_to_global(global))
               : "memory");
  return x;
}

// The word arrives by the thread's next call of finish_copies.
TOPK_DEVICE void start_copy(int32_t* shared, const int32_t* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(shared)),
               "l"(__cvta_generic_to_global(global))
               : "memory");
#else
  *shared = *global;
#endif
}

TOPK_DEVICE void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

TOPK_DEVICE void prefetch_to_l1(const void* global) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

// Both the address and the size are multiples of 16.
TOPK_DEVICE void prefetch_to_l2(const void* global, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(global)),
               "r"(bytes));
#endif
}

// An overlapped launch starts before the stream's previous kernel ends, so every kernel calls this
// before it touches global memory.
TOPK_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

TOPK_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace vortex_topk
