// Selection from a window by a block or a cluster, with one read and no barrier during it.
#pragma once

#include "device/binned/logarithmic.cuh"
#include "device/binned/part.cuh"
#include "device/binned/stretch.cuh"

namespace vortex_topk {

// A Crew is the blocks that share a window: LoneCrew here, or cluster/crew.cuh's.
struct LoneCrew {
  TOPK_DEVICE LoneCrew(uint64_t*, bool = false) {}
  static TOPK_DEVICE uint32_t row(const PlainWindows&) { return blockIdx.x; }
  TOPK_DEVICE uint32_t index() const { return 0; }
  TOPK_DEVICE bool is_shared() const { return false; }
  TOPK_DEVICE void prepare() const {}
  TOPK_DEVICE void cover(const Window&) {}
  TOPK_DEVICE void clear_unsent(const Window&, BinnedShared&) const {}
  TOPK_DEVICE void meet() {}

  TOPK_DEVICE void find_kth(const Window& window, BinnedShared& shared) const {
    if (window.warp == 0) shared.find_kth(window.call.k);
  }

  TOPK_DEVICE void enter(const Window&, uint64_t* place, uint64_t finalist) const {
    *place = finalist;
  }

  TOPK_DEVICE void await_finalists(bool) const { __syncthreads(); }
};

// A warp takes runs of 32 candidates. It writes them all, less the finalists that lose.
template <int kRuns, class Crew>
TOPK_DEVICE void write_candidates(const Window& window, const Crew& crew, uint32_t begin,
                                  uint32_t listed, KthBin kth, int32_t* out, BinnedShared& shared) {
  static_assert(kRuns <= 8, "a name has three bits for the run");
  const uint32_t warp = window.warp, first = warp * kRuns * kWarp + lane_index();
  const uint32_t through_earlier = kth.earlier >> 16;
  const bool is_busy = warp * kRuns * kWarp < listed;
  const auto exists = [&](int r) { return first + r * kWarp < listed; };
  const auto position_of = [&](int r) { return begin + shared.candidates[first + r * kWarp]; };
  uint32_t values[kRuns] = {}, pages[kRuns] = {}, offset = 0;
  if (is_busy) {
    uint32_t tied = 0;
#pragma unroll
    for (int r = 0; r < kRuns; ++r) {
      const uint32_t in_part = exists(r) ? shared.candidates[first + r * kWarp] : 0;
      const uint32_t bin = reinterpret_cast<uint8_t*>(shared.chunks)[in_part];
      if ((bin == kth.index) & exists(r)) tied |= 1u << r;
      values[r] = begin + in_part;
    }
    if (window.call.pages) {
#pragma unroll
      for (int r = 0; r < kRuns; ++r) pages[r] = window.page_of(values[r]);
    } else {
      offset = window.offset();
    }
#pragma unroll 1
    while (tied) {
      const uint32_t r = kRuns == 1 ? 0 : highest_bit(tied);
      tied ^= 1u << r;
      const float score = __ldca(window.scores + (kRuns == 1 ? values[0] : position_of(r)));
      const uint32_t name = crew.index() << 16 | warp << 8 | r << 5 | lane_index();
      crew.enter(window, shared.finalists.take_place() + (through_earlier - (kth.earlier & 0xFFFF)),
                 finalist_of(score, name));
    }
    if (window.call.pages) {
#pragma unroll
      for (int r = 0; r < kRuns; ++r) values[r] = window.slot_of(values[r], pages[r]);
    } else {
#pragma unroll
      for (int r = 0; r < kRuns; ++r) values[r] += offset;
    }
  }

  crew.await_finalists(shared.finalists.needs_warp(warp, kth.count));
  shared.finalists.rank(kth.count, warp, [&](uint32_t name, uint32_t rank) {
    const uint32_t part = name >> 16, in_part = name & 0xFFFF;
    if (rank < kth.need || part > crew.index()) return;
    const bool is_own = part == crew.index();
    increment_shared(shared_address(shared.lost + (is_own ? (in_part >> 8) + 1 : 0)));
    if (is_own) atomicOr(&shared.losers[0][0] + in_part / 32, 1u << in_part % 32);
  });
  __syncthreads();
  if (!is_busy) return;

  const uint32_t lost = warp_sum(lane_index() <= warp ? shared.lost[lane_index()] : 0);
  const uint32_t own = 1u << lane_index();
  const auto write_to = [&](int32_t* to, auto value_of) {
    uint32_t rank = through_earlier + first - lost;
#pragma unroll
    for (int r = 0; r < kRuns; ++r) {
      const uint32_t losers = shared.losers[warp][r];
      store_if(exists(r) & !(losers & own), to, rank - __popc(losers & own - 1), value_of(r));
      rank += kWarp - __popc(losers);
    }
  };
  write_to(out, [&](int r) { return values[r]; });
  if (window.call.out_positions) write_to(window.out_positions(), position_of);
}

template <class Crew>
TOPK_DEVICE Outcome select_from_long(Window& window, Crew& crew, BinnedShared& shared) {
  if (crew.is_shared()) crew.meet();
  BinnedPart part(window, crew.index(), crew.is_shared());
  const bool is_aimer = window.warp == kBinnedWarps - 1;
  Row<uint32_t> row = {reinterpret_cast<const uint32_t*>(window.scores)};
  row.count = window.count, row.k = window.call.k;
  Sample sample;
  if (is_aimer) {
    sample.cover(row);
    wait_for_previous_kernel();
    sample.load();
  } else {
    window.wait_and_check_length();
  }
  __syncthreads();  // or the sample, which all wait for, would queue behind the part
  part.start_loads(window);
  crew.clear_unsent(window, shared);
  if (is_aimer) {
    const Sample::Ends ends = sample.store_aim(row, shared.aim, kAimedBins);
    Bins bins = shared.plateau.find(row, sample.best(), ends);
    if (bins == Bins::crowded && Logarithmic::store_aim(row, sample, shared.aim)) {
      bins = Bins::logarithmic;
    }
    if (lane_index() == 0) shared.kind = bins;
  }
  let_next_kernel_start();
  if (threadIdx.x == 0) shared.is_stale = !window.is_fresh();
  __syncthreads();
  const Aim aim = shared.aim;
  const Bins kind = shared.kind;
  const bool is_stale = shared.is_stale, has_plateau = __any_sync(kAllLanes, kind == Bins::plateau);
  if (__all_sync(kAllLanes, (kind == Bins::equal) & !is_stale)) {
    part.bin_scores(aim, shared);
  } else if (__any_sync(kAllLanes, is_stale | (kind == Bins::crowded))) {
    return is_stale ? Outcome::unsure : Outcome::declined;
  } else if (has_plateau) {
    part.bin_scores(shared.plateau, shared);
  } else {
    part.bin_scores(Logarithmic{aim}, shared);
  }
  __syncthreads();

  crew.find_kth(window, shared);
  Stretch stretch(window, part.count, shared);
  int32_t* out = window.out();
  compute_now(out);
  __syncthreads();
  KthBin kth = shared.kth;
  if (__all_sync(kAllLanes, kth.count <= kMostBinnedFinalists)) {
    stretch.mark(kth.index, shared);
  } else if (has_plateau && uniform(kth.index) == Plateau::kBin) {
    const uint32_t before = kth.earlier & 0xFFFF,
                   taken = min((kth.earlier >> 16) - before, kth.need);
    stretch.mark_plateau(kth.need - taken, window.warp, shared);
    kth = {kAimedBins, 0, 0, (before + taken) << 16};  // no candidate is a finalist
  } else {
    return Outcome::declined;
  }

  const uint32_t listed = stretch.list(window.warp, shared);
  if (listed <= kBinnedThreads) {
    write_candidates<1>(window, crew, part.begin, listed, kth, out, shared);
  } else {
    constexpr int kRuns = kMostBinnedCandidates / kBinnedThreads;
    write_candidates<kRuns>(window, crew, part.begin, listed, kth, out, shared);
  }
  return Outcome::written;
}

}  // namespace vortex_topk
