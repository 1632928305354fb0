// The kernel of the gather and aimed strategies, for a block or a cluster. Each row's own length
// decides between them, whatever the buffer's width.
#pragma once

#include "device/aimed.cuh"
#include "device/gather.cuh"
#include "device/launch.cuh"

namespace vortex_topk {

// with_task, for device code. The task matters only at the two ends, so one kernel serves all.
template <class F>
TOPK_DEVICE void with_unpacked_task(Task task, const F& f) {
  if (task == Task::values) return f(TaskTag<Task::values>{});
  if (task == Task::pages) return f(TaskTag<Task::pages>{});
  f(TaskTag<Task::windows>{});
}

template <class Bits>
struct SingleReadShared {
  GatherShared gather;
  Row<Bits> whole;  // only the writing needs all of the row, so it waits here and not in registers
};

template <class Bits>
TOPK_DEVICE Row<Bits> locate_any_row(const Problem& p, uint32_t index, int32_t length) {
  Row<Bits> row;
  with_unpacked_task(
      p.task, [&](auto tag) { row = locate_row<decltype(tag)::value, Bits>(p, index, length); });
  return row;
}

// What reading a row takes, in a form that needs no register of each thread's own.
template <class Bits>
TOPK_DEVICE Row<Bits> scores_of(const Row<Bits>& whole) {
  Row<Bits> row = {};
  row.scores = reinterpret_cast<const Bits*>(__shfl_sync(kAllLanes, uintptr_t(whole.scores), 0));
  __builtin_assume(__isGlobal(row.scores));
  row.skew = uniform(whole.skew), row.count = uniform(whole.count), row.k = uniform(whole.k);
  return row;
}

template <class Bits, class Team, class F, class G>
TOPK_DEVICE void write_row(const Problem& p, const Row<Bits>& kept, const Team& team, Listed listed,
                           F position_of, G score_of) {
  with_unpacked_task(p.task, [&](auto tag) {
    constexpr Task task = decltype(tag)::value;
    const Row<Bits> whole = kept;
    write_winners<task>(
        whole, listed.first_rank, listed.count, position_of, [&](uint32_t i, uint32_t position) {
          return task == Task::values ? score_of(i, position) : fetch_winner<task>(whole, position);
        });
    write_margin<task>(p, whole, team.index() * blockDim.x + threadIdx.x, team.size() * blockDim.x);
  });
}

// For a row that is too long to aim at, that needs no search, or that has 16-bit scores.
template <class Bits, class Team>
TOPK_DEVICE void select_without_aim(const Problem& p, const Plan& plan, const Row<Bits>& row,
                                    Team& team, SingleReadShared<Bits>& shared, char* buffer) {
  Scratch& scratch = shared.gather.scratch;
  Candidates<Bits> candidates(buffer, plan.candidate_capacity, p.format);
  const bool searches = needs_search(row);
  const bool is_short =
      sizeof(Bits) == 2 && searches && row.skew + row.count <= blockDim.x * kMaxGroups * kGroup;
  if (is_short && team.index() > 0) return;

  Listed listed = {0, row.k};
  if (!searches) {
    const uint32_t share = ceil_div(row.k, team.size()), first = min(team.index() * share, row.k);
    listed = {first, min(share, row.k - first)};
  } else if (is_short) {
    // It fits one block's registers, as in the resident strategy.
    team.shrink_to(1);
    Tile<Bits, kMaxGroups> tile(row, 0);
    tile.load(p, row);
    tile.make_keys(p.format, row);
    if (p.task == Task::windows) prefetch_pages(shared.whole);
    Search search = search_tile(p, row, tile, scratch);
    list_winners<kMaxGroups>(rank_winners(tile.compare(search.base), search, scratch),
                             candidates.winners());
  } else {
    const Search search =
        gather_and_search(p, plan, row, shared.whole, team, candidates, shared.gather);
    team.close();
    const uint32_t first = min(search.ahead, row.k);
    listed = {first, min(candidates.list_winners(search, scratch), row.k - first)};
  }
  const bool gathered = searches && !is_short;
  const auto position_of = [&](uint32_t i) {
    if (!searches) return listed.first_rank + i;
    const uint32_t entry = candidates.winners()[i];
    return gathered ? candidates.position(entry) : entry - row.skew;
  };
  // A gathered row has left the caches, and fetching its winners would read much of it again.
  write_row(p, shared.whole, team, listed, position_of, [&](uint32_t i, uint32_t position) {
    return gathered ? candidates.score(candidates.winners()[i]) : shared.whole.scores[position];
  });
  if (gathered) team.wait_until_all_closed();
}

// The row and the deal stay in shared memory, as the scores leave few registers.
template <class Team>
TOPK_DEVICE void select_with_aim(const Problem& p, Places& places, Team& team,
                                 SingleReadShared<uint32_t>& shared, AimedShared& aimed) {
  const Row<uint32_t>& row = shared.whole;
  aimed.table.start_copies(row);
  const Listed listed = list_aimed(p, row, places, team, shared.gather.scratch, aimed);
  const uint32_t first = aimed.deal.part.begin - row.skew;
  const auto position_of = [&](uint32_t i) { return first + aimed.winners[i]; };
  if (aimed.table.is_held()) {
    aimed.table.write(row, listed.first_rank, listed.count, position_of);
  } else {
    write_row(p, row, team, listed, position_of,
              [&](uint32_t, uint32_t position) { return row.scores[position]; });
  }
  team.wait_until_all_closed();
}

// Three warps prepare for the others, a job each: it would be slow if all did it, or only one.
enum Leader : uint32_t { kLocator, kDealer, kSampler, kLeaders };

// For the leaders.
template <class Team>
TOPK_DEVICE int32_t peek_length(const Problem& p) {
  return threadIdx.x < kLeaders * kWarp && p.lengths ? peek(p.lengths + Team::row()) : p.n;
}

// The previous kernel seldom writes the lengths. So with loads_early the row is dealt out while
// that kernel still runs, and its length is checked beside the loading of the scores, and not
// before it.
template <class Team>
TOPK_DEVICE void select_from_fp32(const Problem& p, const Plan& plan, int32_t length, Team& team,
                                  SingleReadShared<uint32_t>& shared, char* buffer) {
  AimedShared& aimed = *reinterpret_cast<AimedShared*>(buffer);
  const uint32_t warp = uniform_warp_index();
  uint32_t index = Team::row();
  if (!plan.loads_early) {
    wait_for_previous_kernel();
    length = peek_length<Team>(p);
  }
  clear_bins<kWindowBins>(shared.gather.scratch.bins);
  aimed.finalists.clear();
  if (threadIdx.x == 0) aimed.finalists_ahead = 0;
#pragma unroll 1
  for (bool is_first_turn = true;; is_first_turn = false) {
    compute_now(index);  // or what a second turn needs would be kept in registers
    Sample sample;
    if (warp < kLeaders && lane_index() == 0) aimed.hoped[warp] = length;
    if (warp == kLocator) {
      const Row<uint32_t> whole = locate_any_row<uint32_t>(p, index, uniform(length));
      if (lane_index() == 0) shared.whole = whole;
    } else if (warp < kLeaders) {
      // The scores of values are found as those of pages are, with none reserved.
      const Row<uint32_t> row = p.task == Task::windows
                                    ? locate_row<Task::windows, uint32_t>(p, index, uniform(length))
                                    : locate_row<Task::pages, uint32_t>(p, index, uniform(length));
      if (warp == kSampler) {
        sample.cover(row);
      } else if (const Deal deal = deal_out(plan, row, team); lane_index() == 0) {
        aimed.deal = deal;
      }
    }
    if (is_first_turn) team.open();
    __syncthreads();
    const Row<uint32_t>& row = shared.whole;
    const Deal deal = aimed.deal;
    const uint32_t blocks = uniform(deal.blocks);
    Places places(row, deal.part, deal.groups, warp);
    const bool checks = warp < kLeaders && plan.loads_early && p.lengths;
    const auto wait_and_check = [&] {
      wait_for_previous_kernel();
      length = checks ? peek(p.lengths + index) : 0;
    };
    // Without a branch before the wait, the assembler moves the sums above to after it.
    if (team.index() < blocks) {
      wait_and_check();
      sample.load();
      places.load(p, row);
      if (warp == kSampler) sample.store_aim(row, aimed.aim);
      if (threadIdx.x == 0) aimed.table.cover(row, deal.part);
    } else {
      wait_and_check();
    }
    let_next_kernel_start();
    if (uniform(__syncthreads_or(checks && lane_index() == 0 && length != aimed.hoped[warp])))
      continue;
    if (!blocks) break;
    team.shrink_to(blocks);
    if (team.index() < blocks) select_with_aim(p, places, team, shared, aimed);
    return;
  }
  select_without_aim(p, plan, scores_of(shared.whole), team, shared, buffer);
}

template <class Bits, class Team>
struct TeamReadShared {
  SingleReadShared<Bits> read;
  typename Team::Shared team;
  uint4 rest[1];  // a cluster's inboxes, and then the buffer

  TOPK_DEVICE char* buffer(const Plan& plan) {
    return reinterpret_cast<char*>(rest) + (Team::kIsCluster ? inbox_bytes(plan.parts) : 0);
  }
};

template <class Bits, class Team>
__global__ void __launch_bounds__(kMaxThreads)
    single_read_kernel(const __grid_constant__ Problem p, const __grid_constant__ Plan plan) {
  extern __shared__ uint4 single_read_shared[];
  using Shared = TeamReadShared<Bits, Team>;
  static_assert(sizeof(Shared) <= kFixedSharedBytes);
  // Everything waits for it, so it is asked for first.
  const int32_t length = sizeof(Bits) == 4 ? peek_length<Team>(p) : 0;
  Shared& shared = keep_address(*reinterpret_cast<Shared*>(single_read_shared));
  Team team(shared.team, shared.rest, plan.parts);
  char* const buffer = shared.buffer(plan);

  if constexpr (sizeof(Bits) == 4) {
    select_from_fp32(p, plan, length, team, shared.read, buffer);
  } else {
    clear_bins<kWindowBins>(shared.read.gather.scratch.bins);
    team.open();
    wait_for_previous_kernel();
    let_next_kernel_start();
    if (threadIdx.x == 0) {
      shared.read.whole = locate_any_row<Bits>(p, Team::row(), length_of(p, Team::row()));
    }
    __syncthreads();
    select_without_aim(p, plan, scores_of(shared.read.whole), team, shared.read, buffer);
  }
}

template <class Team>
void launch_with_team(const Problem& p, const Plan& plan, cudaStream_t stream) {
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    const Grid grid = {int64_t(p.rows) * plan.parts, plan.threads,
                       sizeof(TeamReadShared<Bits, Team>) + plan.shared_bytes,
                       Team::kIsCluster ? plan.parts : 0};
    launch(single_read_kernel<Bits, Team>, grid, plan, stream, p, plan);
  });
}

}  // namespace vortex_topk
