// Selection from an fp32 row that a team's registers hold, with one aimed pass. Only a crowded bin
// needs more.
#pragma once

#include "device/finalists.cuh"
#include "device/held_table.cuh"
#include "device/places.cuh"

namespace vortex_topk {

// A block's part of a row. A row that is not one to aim at has no blocks.
struct alignas(16) Deal {
  Part part;
  uint32_t groups;  // a thread
  uint32_t blocks;
};

struct AimedShared {
  Deal deal;
  uint4 own_message[kWarp];                      // the inbox of a block that works alone
  Finalists<kMostFinalists> finalists;           // named by their slots
  alignas(16) uint32_t bitmap[kMaxThreads + 1];  // of the part's winners
  HeldTable table;
  uint32_t finalists_ahead;  // that win, in earlier parts
  int32_t hoped[4];          // the lengths that the row was dealt by
  Aim aim;
  uint2 warp_counts[kWarp];
  alignas(16) uint16_t winners[8];  // slots from the part's first, as many as the plan says
};
static_assert(sizeof(AimedShared) <= kAimedSharedBytes);
static_assert(kMostFinalists <= kAimedBins, "the fewest threads can clear the finalists");

// The k-th's bin in the whole row, and in the parts before this block's.
struct FinalBin {
  Bin all;
  Bin earlier;
};

// A block's winners, once listed.
struct Listed {
  uint32_t first_rank;
  uint32_t count;
};

// Deals a row out by its own length, in whole spans. All of a warp's lanes take part.
template <class Team>
TOPK_DEVICE Deal deal_out(const Plan& plan, const Row<uint32_t>& row, const Team& team) {
  constexpr uint32_t kSpan = Places::kSpan;
  const uint32_t end = row.skew + row.count, spans = ceil_div(end, kSpan);
  uint32_t share = spans * kSpan, blocks = 1;
  if (Team::kIsCluster && end > plan.longest_unshared) {
    share = __umulhi(spans + plan.parts - 1, plan.reciprocal_of_parts) * kSpan;
    share = max(share, plan.shortest_share);
    blocks = __popc(__ballot_sync(kAllLanes, lane_index() * share < end));
  }
  const uint32_t step = blockDim.x * kGroup, begin = min(team.index() * share, end);
  if (!needs_search(row) || share > kMaxGroups * step) return {};
  const uint32_t groups = 1 + (share > step) + (share > 2 * step) + (share > 3 * step);
  return {{begin, min(begin + share, end)}, groups, blocks};
}

// Exchange::trade, for a team of any size.
template <uint32_t kVectors, class Team, class F>
TOPK_DEVICE const uint4* trade(Team& team, AimedShared& shared, F vector_of) {
  if constexpr (Team::kIsCluster) {
    if (team.size() > 1) return team.template trade<kVectors>(vector_of);
  }
  if (threadIdx.x < kVectors) shared.own_message[threadIdx.x] = vector_of(threadIdx.x);
  __syncthreads();
  return shared.own_message;
}

// Blocks trade running totals, so the k-th's bin is the number of bins whose sum falls short of k.
template <class Team>
TOPK_DEVICE FinalBin find_final_bin(const Row<uint32_t>& row, Team& team, const Scratch& scratch,
                                    AimedShared& shared) {
  static_assert(kMaxThreads * kMaxGroups * kGroup <= 0xFFFF, "totals travel in 16 bits");
  __syncthreads();
  const auto totals = reinterpret_cast<const uint16_t (*)[kAimedBins]>(
      trade<kWarp>(team, shared, [&](uint32_t) { return running_totals(scratch.bins); }));

  const uint32_t k = row.k;
  uint32_t sum = k;
  if (threadIdx.x < kAimedBins) {
    sum = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < team.size(); first += kPortableClusterBlocks) {
#pragma unroll
      for (uint32_t i = 0; i < kPortableClusterBlocks; ++i) {
        if (first + i < team.size()) sum += totals[first + i][threadIdx.x];
      }
    }
  }
  const uint32_t bin = uniform(__syncthreads_count(sum < k));

  const uint32_t part = Team::kIsCluster ? lane_index() : 0;
  const uint32_t before = part < team.size() && bin > 0 ? totals[part][bin - 1] : 0;
  const uint32_t count = part < team.size() && bin < kAimedBins ? totals[part][bin] - before : 0;
  if constexpr (!Team::kIsCluster) return {{bin, count, before}, {}};
  const bool is_earlier = part < team.index();
  return {{bin, warp_sum(count), warp_sum(before)},
          {bin, warp_sum(is_earlier ? count : 0), warp_sum(is_earlier ? before : 0)}};
}

// Gives every block all the finalists, and its own bitmap of the scores that are better than they.
template <class Team>
TOPK_DEVICE void pool_finalists(const Places& places, Verdict verdict, FinalBin bin, Team& team,
                                AimedShared& shared) {
  const bool is_shared = team.size() > 1;
  if constexpr (Team::kIsCluster) {
    if (is_shared) team.expect(bin.all.count * sizeof(uint64_t));
  }
#pragma unroll 1
  for (uint32_t left = verdict.tied; left;) {
    const uint32_t bit = highest_bit(left);
    left ^= 1u << bit;
    const uint64_t finalist = finalist_of(places.score_at(bit), places.slot_of(bit));
    uint64_t* const to = shared.finalists.take_place() + bin.earlier.count;
    if (!is_shared) *to = finalist;
    if constexpr (Team::kIsCluster) {
      if (is_shared) team.send_to_all(to, finalist);
    }
  }
  places.store_in_slot_order(verdict.better, shared.bitmap);
  __syncthreads();
  if constexpr (Team::kIsCluster) {
    if (is_shared) team.receive();
  }
}

TOPK_DEVICE void rank_finalists(uint32_t count, uint32_t need, Part part, AimedShared& shared) {
  shared.finalists.rank(count, uniform_warp_index(), [&](uint32_t slot, uint32_t rank) {
    if (rank >= need) return;
    const uint32_t bit = slot - part.begin;
    if (slot < part.begin) increment_shared(shared_address(&shared.finalists_ahead));
    if (bit < part.end - part.begin) atomicOr(shared.bitmap + bit / 32, 1u << bit % 32);
  });
  __syncthreads();
}

// If the k-th is the bin's best key or its worst, as on a plateau or a mask, that ends the search.
// Otherwise it goes on between the two.
template <class Team>
TOPK_DEVICE Search search_in_bin(const Places& keys, FinalBin bin, uint32_t k, Team& team,
                                 Scratch& scratch, AimedShared& shared) {
  constexpr uint32_t kPad = kPadKey<uint32_t>;
  clear_bins<kWindowBins>(scratch.bins);
  Spread own = {kPad, 0};
  uint32_t count = 0;
  // Adding one takes the padding round to zero.
  keys.for_each_key([&](uint32_t key, int) {
    own = {min(own.best, key), max(own.worst, key + 1)};
    count += key != kPad;
  });
  own = spread_in_block<true>(own, scratch);
  uint32_t ties = 0;  // with the best, and above them with the worst
  keys.for_each_key([&](uint32_t key, int) {
    if (key == own.best) ties += 1;
    if (key == own.worst - 1) ties += 1 << 16;
  });
  const uint2 in_warp = {warp_sum(ties), warp_sum(count)};
  if (lane_index() == 0) shared.warp_counts[warp_index()] = in_warp;
  __syncthreads();
  const uint2 of_warp = lane_index() < warp_count() ? shared.warp_counts[lane_index()] : uint2{};
  const uint4 message = {own.best, own.worst, warp_sum(of_warp.x), warp_sum(of_warp.y)};

  const uint4* const messages = trade<1>(team, shared, [&](uint32_t) { return message; });
  const uint4 other = lane_index() < team.size() ? messages[lane_index()] : uint4{kPad, 0, 0, 0};
  const uint32_t best = warp_min(other.x), worst = warp_max(other.y) - 1;
  const uint32_t need = k - bin.all.before;
  const auto in_earlier_parts = [&](uint32_t x) {
    return warp_sum(lane_index() < team.index() ? x : 0);
  };
  const auto ended_at = [&](uint32_t key, uint32_t better, uint32_t tied) {
    const uint32_t left = need - warp_sum(better), ties_ahead = min(left, in_earlier_parts(tied));
    return Search{key, Search::kDone, left - ties_ahead, in_earlier_parts(better) + ties_ahead};
  };
  const uint32_t at_best = other.x == best ? other.z & 0xFFFF : 0;
  const uint32_t at_worst = other.y == worst + 1 ? other.z >> 16 : 0;
  Search search = search_between(best, worst, need);
  if (warp_sum(at_best) >= need) {
    search = ended_at(best, 0, at_best);
  } else if (warp_sum(other.w - at_worst) < need) {
    search = ended_at(worst, other.w - at_worst, at_worst);
  }
  search.ahead += bin.earlier.before;
  while (!search.done()) {
    __syncthreads();
    const uint32_t first_bin = shared_address(scratch.bins);
    keys.for_each_key([&](uint32_t key, int) {
      increment_shared(first_bin + 4 * min((key - search.base) >> search.shift, kWindowBins));
    });
    search = team.template next_search<uint32_t>(search, scratch);
  }
  return search;
}

// Lists the part's winners, and closes the team. The bins must have been cleared, and the block
// must have a thread for each.
template <class Team>
TOPK_DEVICE Listed list_aimed(const Problem& p, const Row<uint32_t>& row, Places& places,
                              Team& team, Scratch& scratch, AimedShared& shared) {
  places.count(row, shared.aim, scratch.bins);
  const FinalBin bin = find_final_bin(row, team, scratch, shared);
  Verdict verdict = places.compare(bin.all.index);
  Search search = {};
  if (bin.all.index < kAimedBins && bin.all.count <= kMostFinalists) {
    pool_finalists(places, verdict, bin, team, shared);
    rank_finalists(bin.all.count, row.k - bin.all.before, shared.deal.part, shared);
    verdict = {places.load_in_slot_order(shared.bitmap), 0};
    search.ahead = bin.earlier.before + shared.finalists_ahead;
  } else {
    places.reload_as_keys(p, row, verdict.tied);
    search = search_in_bin(places, bin, row.k, team, scratch, shared);
    verdict.tied = 0;
    places.for_each_key([&](uint32_t key, int i) {
      if (key < search.base) verdict.better |= 1u << i;
      if (key == search.base) verdict.tied |= 1u << i;
    });
    const auto in_slot_order = [&](uint32_t mask) {
      __syncthreads();
      places.store_in_slot_order(mask, shared.bitmap);
      __syncthreads();
      return places.load_in_slot_order(shared.bitmap);
    };
    verdict = {in_slot_order(verdict.better), in_slot_order(verdict.tied)};
  }
  team.close();
  finish_copies();
  const Winners winners = rank_winners(verdict, search, scratch);
  list_from(winners, shared.winners, places.first_in_order());
  __syncthreads();
  return {search.ahead, winners.total};
}

}  // namespace vortex_topk
