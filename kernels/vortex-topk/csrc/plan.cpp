// Picks a strategy and a block shape from the problem's size.
#include "plan.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace vortex_topk {
namespace {

// With the static part, this stays within the 48 KB that every GPU grants without being asked.
constexpr int64_t kSharedBudget = 41 * 1024;

bool rows_are_aligned(const void* start, int64_t stride_bytes, int rows) {
  return reinterpret_cast<uintptr_t>(start) % 16 == 0 && (rows == 1 || stride_bytes % 16 == 0);
}

bool scores_are_aligned(const Problem& p) {
  return p.task != Task::packed &&
         rows_are_aligned(p.scores, p.score_stride * score_bytes(p.format), p.rows);
}

bool pages_line_up(const Problem& p) {
  return scores_are_aligned(p) && p.n % 4 == 0 && p.bos < p.n &&
         rows_are_aligned(p.pages, p.page_stride * sizeof(int32_t), p.rows);
}

// A row may start anywhere in a 16-byte vector, which costs up to a vector of slots.
int64_t slots_needed(const Problem& p) {
  const int skew = scores_are_aligned(p) ? 0 : 16 / score_bytes(p.format) - 1;
  return greater<int64_t>(int64_t(p.longest) + skew, 1);
}

// The nine-argument topk_output keeps each k on the device. The output's size bounds their mean.
int64_t winners_expected(const Problem& p) {
  const int64_t k = p.k == kFromSpans ? lesser<int64_t>(2 * p.out_stride / p.rows, kSortRun) : p.k;
  return lesser<int64_t>(k, p.longest);
}

int threads_for(int64_t slots, int groups) {
  return int(round_up<int64_t>(ceil_div<int64_t>(slots, groups * kGroup), kWarp));
}

// Few scores a thread finish a lone row soonest. A busy multiprocessor does better with many,
// which spread each warp's fixed costs.
int groups_for(const Problem& p, const Gpu& gpu, int64_t slots) {
  const int64_t load = slots * ceil_div<int64_t>(p.rows, gpu.multiprocessors);
  const int wanted = load <= 3072                                           ? 1
                     : load <= 16384 + 4 * kGroup && slots <= 8192 + kGroup ? 2
                                                                            : 4;
  const int filled = slots <= kWarp * kGroup ? 1 : slots <= 2 * kWarp * kGroup ? 2 : 4;
  return lesser(wanted, filled);
}

std::optional<Plan> plan_resident(const Problem& p, const Gpu& gpu) {
  const int64_t slots = slots_needed(p);
  if (slots > kMaxThreads * kMaxGroups * kGroup) return std::nullopt;
  Plan plan = {};
  plan.strategy = Strategy::resident;
  plan.groups = groups_for(p, gpu, slots);
  plan.threads = threads_for(slots, plan.groups);
  plan.parts = 1;

  const int64_t winners = round_up<int64_t>(greater<int64_t>(winners_expected(p), 1), kWarp);
  int64_t bytes = winners * sizeof(uint16_t);
  if (bytes > kSharedBudget) return std::nullopt;
  plan.winner_capacity = uint32_t(winners);
  if (p.sorted) {
    const int64_t sort_bytes = 2 * winners * 2 * score_bytes(p.format);
    plan.sorts_apart = bytes + sort_bytes > kSharedBudget;
    if (plan.sorts_apart && p.task == Task::packed) return std::nullopt;
    plan.sort_offset = uint32_t(bytes);
    if (!plan.sorts_apart) bytes += sort_bytes;
    // Warps that the row does not reach can still share a long sort. With many rows, only as many
    // as make up for the blocks that the sort's buffers keep off the multiprocessor.
    if (!plan.sorts_apart && p.k != kFromSpans) {
      const int64_t wanted = p.rows <= gpu.multiprocessors ? winners : threads_for(winners, 1);
      plan.threads = greater(plan.threads, int(lesser<int64_t>(wanted, kMaxThreads)));
    }
  }

  // Reading more than is needed saves trips to memory, and is free only while bandwidth is idle.
  const int64_t load = slots * ceil_div<int64_t>(p.rows, gpu.multiprocessors);
  plan.loads_early = load <= 16384 + kGroup;
  plan.holds_pages = p.task == Task::pages && load <= 3072 && pages_line_up(p);
  // An oversized packed row is streamed, one group a thread.
  if (p.task == Task::packed)
    bytes = greater<int64_t>(bytes, plan.threads * kGroup * sizeof(uint16_t));
  plan.shared_bytes = uint32_t(bytes);
  return plan;
}

std::optional<Plan> plan_cluster(const Problem& p, const Gpu& gpu) {
  // A thread can give 32 registers to keys.
  const int most_groups = 32 * 4 / (kGroup * score_bytes(p.format));
  const int64_t slots = slots_needed(p), most_slots = kMaxThreads * most_groups * kGroup;
  // A packed row's length is only a hint, and a cluster has no way out of a wrong one.
  if (!gpu.clusters || p.task == Task::packed || slots > kMaxClusterBlocks * most_slots) {
    return std::nullopt;
  }
  Plan plan = {};
  plan.strategy = Strategy::cluster;
  // Give each block a multiprocessor if all rows fit at once. If they do not, half-size blocks let
  // one load while another searches.
  int64_t parts = gpu.multiprocessors / p.rows;
  if (parts * most_slots < slots) parts = ceil_div(slots, most_slots / 2);
  plan.parts = int(lesser<int64_t>(greater<int64_t>(parts, 2), kMaxClusterBlocks));
  const int64_t part_slots = ceil_div<int64_t>(slots, plan.parts);
  plan.groups = part_slots > kMaxThreads / 2 * kMaxGroups * kGroup ? most_groups : kMaxGroups;
  plan.threads = threads_for(part_slots, plan.groups);
  plan.sorts_apart = p.sorted;
  const int64_t bytes =
      lesser<int64_t>(p.k, plan.threads * plan.groups * kGroup) * sizeof(uint16_t);
  if (bytes > kSharedBudget) return std::nullopt;
  plan.shared_bytes = uint32_t(greater<int64_t>(bytes, 2 * plan.parts * kClusterMessageBytes));
  return plan;
}

Plan plan_streaming(const Problem& p, const Gpu& gpu) {
  // A part this long keeps the workspace near a sixteenth of the scores.
  constexpr int64_t kShortestPart = 16384;
  const int64_t to_fill_gpu = kStreamBlocksResident * gpu.multiprocessors / p.rows;
  const int64_t longest = p.task == Task::packed ? lesser(p.longest, p.n / p.rows) : p.longest;
  Plan plan = {};
  plan.strategy = Strategy::streaming;
  // Every part reads every part's counts, which must stay well short of its share of the row.
  const int64_t worth_adding_up = int64_t(std::sqrt(double(longest) / kStreamBins));
  plan.parts =
      int(std::max<int64_t>(std::min({to_fill_gpu, worth_adding_up, longest / kShortestPart}), 1));
  plan.sorts_apart = p.sorted;
  if (plan.parts > 1) {
    plan.workspace_bytes =
        size_t(p.rows) * plan.parts * part_workspace_bytes(score_bytes(p.format));
  }
  return plan;
}

}  // namespace

Plan make_plan(const Problem& p, const Gpu& gpu) {
  std::optional<Plan> plan = plan_resident(p, gpu);
  if (!plan) plan = plan_cluster(p, gpu);
  if (!plan) plan = plan_streaming(p, gpu);
  plan->overlaps_launches = gpu.overlaps_launches;
  return *plan;
}

void run_plan(const Problem& p, const Plan& plan, void* workspace, cudaStream_t stream) {
  if (plan.strategy == Strategy::resident) launch_resident(p, plan, stream);
#ifdef HAS_GROUP_CLUSTER
  if (plan.strategy == Strategy::cluster) launch_cluster(p, plan, stream);
#endif
  if (plan.strategy == Strategy::streaming) launch_streaming(p, plan, workspace, stream);
  if (plan.sorts_apart) launch_sort(p, plan, stream);
}

}  // namespace vortex_topk
