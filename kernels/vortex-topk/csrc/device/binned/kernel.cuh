// The kernel for plain fp32 windows, whose own length picks their way. A row that is too long, or
// whose k-th lies in a crowded bin, is then gathered.
#pragma once

#include "device/binned/long_row.cuh"
#include "device/binned/short_row.cuh"
#include "device/single_read.cuh"

namespace vortex_topk {

TOPK_DEVICE void write_whole(const Window& window, uint32_t part) {
  const PlainWindows& call = window.call;
#pragma unroll 1
  for (uint32_t i = part * kBinnedThreads + threadIdx.x; i < call.k;
       i += call.parts * kBinnedThreads) {
    const bool exists = i < window.count;
    window.out()[i] = !exists      ? ~0u
                      : call.pages ? window.slot_of(i, window.page_of(i))
                                   : i + window.offset();
    if (call.out_positions) window.out_positions()[i] = exists ? i : ~0u;
  }
}

// The previous kernel seldom writes the lengths, so the row's is read while that may still run, and
// checked beside the loading of the scores. One thread reads it: all blocks' reads meet in a few
// lines of L2.
template <bool kIsFirstTry, class Crew>
TOPK_DEVICE Outcome try_bins(const PlainWindows& call, Crew& crew, BinnedShared& shared) {
  const uint32_t row = Crew::row(call);
  const int32_t hoped = threadIdx.x == 0 ? peek(call.lengths + row) : 0;
  Window window = {call, row, call.scores + uint64_t(row) * call.score_stride};
  compute_now(window.scores);
  window.warp = uniform_warp_index();
  if (kIsFirstTry && threadIdx.x == kBinnedThreads - 1) crew.prepare();
  shared.clear();
  if (threadIdx.x == 0) shared.length = hoped;
  __syncthreads();
  window.count = uniform(max(min(shared.length, call.n), 0));
  window.hoped_length = hoped;
  crew.cover(window);

  const bool fits = window.count <= call.longest, has_losers = window.count > call.k;
  if (fits && has_losers && (crew.index() == 0 || crew.is_shared())) {
    return kIsFirstTry && window.count <= call.longest_short
               ? select_from_short(window, shared)
               : select_from_long(window, crew, shared);
  }
  window.wait_and_check_length();
  if (fits) let_next_kernel_start();
  if (!uniform(__syncthreads_and(window.is_fresh()))) return Outcome::unsure;
  if (fits && !has_losers) write_whole(window, crew.index());
  return fits ? Outcome::written : Outcome::declined;
}

template <class Team>
TOPK_DEVICE void select_by_gathering(const Problem& p, const Plan& plan, int32_t length,
                                     TeamReadShared<uint32_t, Team>& shared) {
  Team team(shared.team, shared.rest, plan.parts);
  clear_bins<kWindowBins>(shared.read.gather.scratch.bins);
  if (threadIdx.x == 0) shared.read.whole = locate_window<uint32_t>(p, Team::row(), length);
  team.open();
  let_next_kernel_start();
  __syncthreads();
  const Row<uint32_t> row = scores_of(shared.read.whole);
  // The others may have left already.
  if (row.count <= plan.longest_unshared) team.shrink_to(1);
  if (team.index() >= team.size()) return;
  select_without_aim(p, plan, row, team, shared.read, shared.buffer(plan));
}

template <class Team>
struct BinnedKernelShared {
  uint64_t barriers[2];
  union {
    BinnedShared binned;
    TeamReadShared<uint32_t, Team> otherwise;
  };
};

// With the length that counts, and without the short way. Not inlined, or the first try would be
// short of registers.
template <class Crew, class Team>
__device__ __noinline__ void try_again(const PlainWindows& call, const Problem& p, const Plan& plan,
                                       uint32_t address) {
  auto& shared = *static_cast<BinnedKernelShared<Team>*>(__cvta_shared_to_generic(address));
  Crew crew(shared.barriers, true);
  if (try_bins<false>(call, crew, shared.binned) == Outcome::written) return;
  const int32_t length = shared.binned.length;
  __syncthreads();
  select_by_gathering(p, plan, length, shared.otherwise);
}

template <class Crew, class Team>
TOPK_DEVICE void select_by_bins(const PlainWindows& call, const Problem& p, const Plan& plan) {
  extern __shared__ uint4 binned_shared[];
  auto& shared = *reinterpret_cast<BinnedKernelShared<Team>*>(binned_shared);
  auto& kept = keep_address(shared);
  Crew crew(kept.barriers);
  const Outcome outcome = try_bins<true>(call, crew, kept.binned);
  if (outcome == Outcome::written) return;
  const int32_t length = kept.binned.length;
  crew.meet();
  __syncthreads();
  if (uniform(outcome == Outcome::unsure)) {
    return try_again<Crew, Team>(call, p, plan, shared_address(&kept));
  }
  select_by_gathering(p, plan, length, keep_address(shared.otherwise));
}

template <class Team, class Kernel>
void launch_binned_kernel(Kernel kernel, const Problem& p, const Plan& plan, cudaStream_t stream) {
  constexpr size_t kFixedBytes = 2 * sizeof(uint64_t) + sizeof(TeamReadShared<uint32_t, Team>);
  static_assert(kFixedBytes <= kFixedSharedBytes);
  const Grid grid = {int64_t(p.rows) * plan.parts, kBinnedThreads,
                     greater(kFixedBytes + plan.shared_bytes, binned_bytes(plan.binned_capacity)),
                     Team::kIsCluster ? plan.parts : 0};
  launch(kernel, grid, plan, stream, PlainWindows(p, plan), p, plan);
}

}  // namespace vortex_topk
