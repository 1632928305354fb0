// Picks a strategy and a block shape from the problem's size.
#include "plan.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "tuning.h"

namespace vortex_topk {
namespace {

using namespace tuning;

constexpr int64_t kMostResidentSlots = kMaxThreads * kMaxGroups * kGroup;

bool rows_are_aligned(const void* start, int64_t stride_bytes, int rows) {
  return reinterpret_cast<uintptr_t>(start) % 16 == 0 && (rows == 1 || stride_bytes % 16 == 0);
}

bool scores_are_aligned(const Problem& p) {
  return p.task != Task::packed &&
         rows_are_aligned(p.scores, p.score_stride * score_bytes(p.format), p.rows);
}

bool pages_line_up(const Problem& p) {
  return p.pages && scores_are_aligned(p) && p.n % 4 == 0 && p.bos < p.n &&
         rows_are_aligned(p.pages, p.page_stride * sizeof(int32_t), p.rows);
}

template <class Way>
bool is_barred(Way way, const Gpu& gpu) {
  return gpu.barred & way_of(way);
}

int64_t rows_a_multiprocessor(const Problem& p, const Gpu& gpu) {
  return ceil_div<int64_t>(p.rows, gpu.multiprocessors);
}

// The nine-argument topk_output keeps each k on the device. The output's size bounds their mean.
int64_t winners_expected(const Problem& p) {
  const int64_t k = p.k == kFromSpans ? lesser<int64_t>(2 * p.out_stride / p.rows, 2048) : p.k;
  return lesser<int64_t>(k, p.longest);
}

// Up to this many winners, merging them in the selection's own launch beats a radix sort after it.
int64_t most_merged(const Problem& p, const Gpu& gpu) {
  if (gpu.barred & kMergeWay) return 0;
  const int64_t alone = score_bytes(p.format) == 2 ? kMostMerged16Bit : kMostMerged32Bit;
  return alone / lesser<int64_t>(rows_a_multiprocessor(p, gpu), 4);
}

int threads_for(int64_t slots, int groups) {
  return int(round_up<int64_t>(ceil_div<int64_t>(slots, groups * kGroup), kWarp));
}

// Few scores a thread finish a lone row soonest. A busy multiprocessor does better with many,
// which spread each warp's fixed costs.
int groups_for(const Problem& p, const Gpu& gpu, int64_t slots) {
  if (p.chunk_shift) return kMaxGroups;
  const int64_t load = slots * rows_a_multiprocessor(p, gpu);
  const bool is_medium = load <= kMediumLoad + 4 * kGroup && slots <= kLongestOfTwoGroups + kGroup;
  const int wanted = load <= kLightLoad ? 1 : is_medium ? 2 : 4;
  const int filled = slots <= kWarp * kGroup ? 1 : slots <= 2 * kWarp * kGroup ? 2 : 4;
  return lesser(wanted, filled);
}

std::optional<Plan> plan_resident(const Problem& p, const Gpu& gpu) {
  const int64_t slots = slots_needed(p);
  if (slots > kMostResidentSlots || is_barred(Strategy::resident, gpu)) return std::nullopt;
  Plan plan = {};
  plan.strategy = Strategy::resident;
  plan.groups = groups_for(p, gpu, slots);
  plan.threads = threads_for(slots, plan.groups);
  plan.parts = 1;

  const int64_t winners = round_up<int64_t>(greater<int64_t>(winners_expected(p), 1), kWarp);
  int64_t bytes = winners * sizeof(uint16_t);
  plan.winner_capacity = uint32_t(winners);
  plan.sorts_apart = p.sorted && p.k > most_merged(p, gpu);
  if (p.sorted && !plan.sorts_apart) {
    plan.sort_offset = uint32_t(bytes);
    bytes += 2 * winners * sort_entry_bytes(score_bytes(p.format), p.chunk_shift);
    // Warps that the row does not reach can still share a long sort. With many rows, only as many
    // as make up for the blocks that the sort's buffers keep off the multiprocessor.
    if (p.k != kFromSpans) {
      const int64_t wanted = p.rows <= gpu.multiprocessors ? winners : threads_for(winners, 1);
      plan.threads = greater(plan.threads, int(lesser<int64_t>(wanted, kMaxThreads)));
    }
  }
  if (bytes > gpu.shared_bytes - kFixedSharedBytes) return std::nullopt;

  // Reading more than is needed saves trips to memory, and is free only while bandwidth is idle.
  const int64_t load = slots * rows_a_multiprocessor(p, gpu);
  plan.loads_early = load <= kMediumLoad + kGroup && !p.windows.starts;
  plan.holds_pages = p.task == Task::pages && load <= kLightLoad && pages_line_up(p);
  // An oversized packed row is streamed, one group a thread.
  if (p.task == Task::packed)
    bytes = greater<int64_t>(bytes, plan.threads * kGroup * sizeof(uint16_t));
  plan.shared_bytes = uint32_t(bytes);
  return plan;
}

// The most blocks that each row can have with a multiprocessor to each block, or 1.
int64_t widest_cluster(const Problem& p, const Gpu& gpu) {
  int blocks = kMaxClusterBlocks;
  while (blocks > 1 && gpu.clusters_at_once[blocks] < p.rows) --blocks;
  return blocks;
}

// A thread can give 32 registers to keys. With 16-bit keys a block then holds one more than a
// message can count, which is harmless only if k is smaller still.
int most_cluster_groups(const Problem& p) {
  if (p.k >= int32_t(kMostCountedInAMessage)) return kMaxGroups;
  return 32 * 4 / (kGroup * score_bytes(p.format));
}

// A cluster takes over before a row outgrows one block: where there are multiprocessors to spare,
// or where so large a block would leave no room for a second, which could load while it searches.
bool prefers_cluster(const Problem& p, const Gpu& gpu) {
  if (slots_needed(p) <= kSlotsWorthACluster) return false;
  if (p.rows > gpu.multiprocessors) return score_bytes(p.format) == 2;
  return !p.sorted && widest_cluster(p, gpu) > 1;
}

std::optional<Plan> plan_cluster(const Problem& p, const Gpu& gpu) {
  const int most_groups = most_cluster_groups(p);
  const int64_t slots = slots_needed(p), most_slots = kMaxThreads * most_groups * kGroup;
  const int64_t widest = widest_cluster(p, gpu);
  if (!gpu.clusters_at_once[kPortableClusterBlocks] ||
      slots > greater<int64_t>(widest, kPortableClusterBlocks) * most_slots) {
    return std::nullopt;
  }
  // A hint far above the packed rows' mean length would leave most blocks idle.
  if (p.task == Task::packed && p.n / p.rows < p.longest / 4) return std::nullopt;
  Plan plan = {};
  plan.strategy = Strategy::cluster;
  // Give each block a multiprocessor if all rows fit at once. If they do not, half-size blocks let
  // one load while another searches.
  int64_t parts = lesser(widest, ceil_div(slots, kShortestClusterPart));
  const bool crowded = parts == 1 || parts * most_slots < slots;
  if (crowded) parts = ceil_div(slots, most_slots / 2);
  if (crowded && parts > kPortableClusterBlocks) parts = ceil_div(slots, most_slots);
  // A row just too long for the resident strategy loses more by being split than it gains.
  const bool is_barely_over = p.rows <= gpu.multiprocessors && slots <= most_slots * 5 / 8;
  plan.parts = crowded && is_barely_over ? 1 : int(greater<int64_t>(parts, 2));
  const int64_t part_slots = ceil_div<int64_t>(slots, plan.parts);
  plan.groups = crowded || part_slots > kMostResidentSlots / 2 ? most_groups : kMaxGroups;
  plan.threads = threads_for(part_slots, plan.groups);
  plan.sorts_apart = p.sorted;
  int64_t winners = lesser<int64_t>(winners_expected(p), plan.threads * plan.groups * kGroup);
  // An oversized packed row is streamed, one group a thread.
  if (p.task == Task::packed) winners = greater<int64_t>(winners, plan.threads * kGroup);
  const int64_t bytes = winners * sizeof(uint16_t);
  if (bytes > gpu.shared_bytes - kFixedSharedBytes) return std::nullopt;
  plan.winner_capacity = uint32_t(winners);
  plan.shared_bytes = uint32_t(greater<int64_t>(bytes, inbox_bytes(plan.parts)));
  return plan;
}

bool can_aim(const Problem& p) {
  return p.format == Format::fp32 && p.task != Task::packed && !p.chunk_shift;
}

// Adds what aiming takes to a plan that has its blocks, and returns the shared memory for it.
int64_t plan_aiming(const Problem& p, Plan& plan) {
  const Windows& w = p.windows;
  plan.loads_early = !(w.starts || w.batches || w.page_starts || w.kept_lengths || p.offsets);
  plan.longest_unshared = uint32_t(lesser<int64_t>(kLongestUnsharedAim, plan.threads * 2 * kGroup));
  plan.shortest_share = uint32_t(kShortestAimedShare);
  plan.reciprocal_of_parts = UINT32_MAX / plan.parts + 1;
  const int64_t winners = lesser(p.k, plan.threads * kMaxGroups * kGroup);
  return inbox_bytes(plan.parts) + kAimedSharedBytes + winners * sizeof(uint16_t);
}

// Takes over from a plan that holds fp32 rows in registers, unless that sorts in the same launch.
// With very many winners their bin would be crowded, but a block table's k is only a bound.
bool prefers_aimed(const Problem& p, const Plan& held) {
  const bool has_few_winners = p.k <= kMostAimedWinners || p.windows.kept_lengths;
  return can_aim(p) && has_few_winners && held.sorts_apart == p.sorted &&
         slots_needed(p) > kLongestUnaimedRow;
}

// As many as have a multiprocessor each, if the row repays them. Otherwise as few as hold it.
int aimed_parts(const Problem& p, const Gpu& gpu, int fewest) {
  const int64_t slots = slots_needed(p);
  int64_t widest = widest_cluster(p, gpu);
  // A cluster that is wider than usual pays only if it is full, and the row long.
  if (widest < kMaxClusterBlocks || slots <= kLongestOfUsualClusters) {
    widest = lesser<int64_t>(widest, kPortableClusterBlocks);
  }
  const bool shares_writing = p.k > kMostWinnersOfFewThreads && widest >= kFewestAimedParts;
  if (slots > widest * kMostResidentSlots) return fewest;
  if (slots <= kLongestUnsharedAim + kGroup && !shares_writing) return 1;
  return int(lesser(widest, greater(ceil_div(slots, kShortestAimedPart), kFewestAimedParts)));
}

std::optional<Plan> plan_aimed(const Problem& p, const Gpu& gpu, int fewest_parts) {
  if (is_barred(Strategy::aimed, gpu)) return std::nullopt;
  Plan plan = {};
  plan.strategy = Strategy::aimed;
  plan.parts = aimed_parts(p, gpu, fewest_parts);
  plan.groups = kMaxGroups;
  const int64_t share = ceil_div<int64_t>(slots_needed(p), plan.parts);
  const bool writes_much =
      plan.parts == 1 && p.k > kMostWinnersOfFewThreads && rows_a_multiprocessor(p, gpu) <= 2;
  plan.threads =
      greater(threads_for(share, kMaxGroups), writes_much ? kMaxThreads / 2 : kAimedBins);
  plan.sorts_apart = p.sorted;
  const int64_t bytes = plan_aiming(p, plan);
  if (bytes > gpu.shared_bytes - kFixedSharedBytes) return std::nullopt;
  plan.shared_bytes = uint32_t(bytes);
  return plan;
}

std::optional<Plan> plan_in_registers(const Problem& p, const Gpu& gpu) {
  std::optional<Plan> plan = prefers_cluster(p, gpu) ? plan_cluster(p, gpu) : std::nullopt;
  if (!plan) plan = plan_resident(p, gpu);
  if (!plan) plan = plan_cluster(p, gpu);
  if (!plan) return std::nullopt;
  // The cluster strategy has no kernel for fp32 windows.
  if (plan->strategy == Strategy::cluster && p.task == Task::windows && can_aim(p)) {
    return plan_aimed(p, gpu, plan->parts);
  }
  const std::optional<Plan> aimed =
      prefers_aimed(p, *plan) ? plan_aimed(p, gpu, plan->parts) : std::nullopt;
  return aimed ? aimed : is_barred(plan->strategy, gpu) ? plan_resident(p, gpu) : plan;
}

// Registers are quicker while they hold all the rows at once. After that, gathering keeps memory
// busy, where they would take turns to load and to search.
bool prefers_gather(const Problem& p, const Gpu& gpu) {
  const int64_t slots = slots_needed(p), parts = widest_cluster(p, gpu);
  const int64_t part_bytes = slots / parts * score_bytes(p.format);
  if (p.task == Task::packed || p.chunk_shift || p.k * kLeastSlotsAWinner > slots) return false;
  if (p.rows > gpu.multiprocessors && part_bytes > kBytesWorthGathering) return true;
  const bool holds_more = gpu.clusters_at_once[2] && most_cluster_groups(p) > kMaxGroups;
  if (slots <= parts * (holds_more ? kMost16BitSlotsHeld : kMostResidentSlots)) return false;
  return part_bytes <= kBytesOfAQuickPart ||
         p.rows * parts * kIdleMultiprocessorsABlock >= gpu.multiprocessors;
}

// Small blocks spend less on each row and overlap better, but have less room for candidates, and
// hold only shorter rows in registers.
int gather_threads(const Problem& p, const Gpu& gpu) {
  const bool has_few_rows = p.rows <= gpu.multiprocessors;
  if (has_few_rows && p.k > kMostWinnersOfHalfBlocks) return kMaxThreads;
  if (has_few_rows || p.longest > kLongestOfSmallBlocks) return kMaxThreads / 2;
  const bool has_many_short_rows = rows_a_multiprocessor(p, gpu) > 4 &&
                                   p.longest <= kLongestOfCrowdedBlocks &&
                                   p.k <= kSmallGatherThreads * kGroup;
  const bool is_small = p.k <= kMostWinnersOfSmallBlocks || has_many_short_rows;
  return is_small ? kSmallGatherThreads : kMaxThreads / 2;
}

// A block takes no more than `room` of shared memory, unless k needs it.
std::optional<Plan> plan_gather(const Problem& p, const Gpu& gpu, int parts, int threads,
                                int64_t room = INT64_MAX) {
  if (is_barred(Strategy::gather, gpu)) return std::nullopt;
  Plan plan = {};
  plan.strategy = Strategy::gather;
  plan.parts = parts;
  plan.threads = threads;
  // Where several blocks share a multiprocessor and all start at once, it would delay the samples.
  const int64_t load = rows_a_multiprocessor(p, gpu);
  plan.prefetched_steps = load == 1 || load > 4 ? kPrefetchedSteps : 0;
  plan.sorts_apart = p.sorted;

  const int64_t others = inbox_bytes(plan.parts) + int64_t(p.k) * sizeof(uint16_t);
  const int64_t share = lesser(
      room, int64_t(gpu.shared_bytes) * kPercentOfSharedMemory / 100 * plan.threads / kMaxThreads);
  const int64_t most = kMostCandidatesAThread * plan.threads;
  const int64_t capacity =
      greater(2 * int64_t(p.k) + kSpareCandidates,
              lesser((share - kFixedSharedBytes - others) / kCandidateBytes, most));
  const int64_t bytes =
      greater(capacity * kCandidateBytes + others, can_aim(p) ? plan_aiming(p, plan) : 0);
  if (capacity > most || bytes > gpu.shared_bytes - kFixedSharedBytes) return std::nullopt;
  plan.candidate_capacity = uint32_t(capacity);
  plan.winner_capacity = uint32_t(p.k);
  plan.shared_bytes = uint32_t(bytes);
  return plan;
}

bool can_bin(const Problem& p) {
  const Windows& w = p.windows;
  const bool is_plain = !(w.starts || w.batches || w.page_starts || w.kept_lengths);
  const int64_t strides = p.score_stride | p.page_stride | p.out_stride | w.out_positions_stride;
  return p.task == Task::windows && can_aim(p) && is_plain && scores_are_aligned(p) &&
         strides == uint32_t(strides) && p.k <= kMostBinnedCandidates - kMostBinnedFinalists;
}

// Its pages must hold whole runs.
bool has_short_way(const Problem& p, const Gpu& gpu) {
  return !(gpu.barred & kShortWay) && (!p.windows.is_paged || 1 << p.windows.page_shift >= kWarp);
}

// It saves time in waiting more than in work, so rows must be few.
bool prefers_bins(const Problem& p, const Gpu& gpu) {
  if (gpu.barred & kBinnedWay || !can_bin(p) || p.k >= p.n) return false;
  if (rows_a_multiprocessor(p, gpu) > kBinnedBlocksResident) return false;
  return p.n <= kLongestShortRow ? has_short_way(p, gpu) : p.n > kLongestUnbinnedBuffer;
}

int64_t scores_binned_in(int64_t bytes) {
  return lesser<int64_t>((bytes - kBinnedSharedBytes) / 9 * 8, kMostBinnedScores);
}

// Of shared memory, for a block.
int64_t room_for_bins(const Problem& p, const Gpu& gpu) {
  const int64_t room =
      (gpu.shared_bytes - kLeastBytesOfL1 + kBytesReservedABlock) / rows_a_multiprocessor(p, gpu) -
      kBytesReservedABlock;
  if (p.rows <= gpu.multiprocessors || p.n <= scores_binned_in(room)) return room;
  if (p.n > kWidestFilledBuffer) return room;
  // The longest rows are gathered, and two blocks that do so need more of L1.
  const bool has_small_blocks = gather_threads(p, gpu) < kBinnedThreads;
  return room * (has_small_blocks ? kPercentBesideSmallGathers : kPercentBesideGathers) / 100;
}

// The rows that binning leaves are gathered, by the same blocks.
std::optional<Plan> plan_binned(const Problem& p, const Gpu& gpu) {
  const int64_t most_parts = p.n <= kLongestShortRow       ? 1
                             : p.n <= kLongestOfUsualCrews ? kPortableClusterBlocks
                                                           : kMaxClusterBlocks;
  const int parts = int(lesser(widest_cluster(p, gpu), most_parts));
  const int64_t room = room_for_bins(p, gpu), most = scores_binned_in(room);
  std::optional<Plan> plan = plan_gather(p, gpu, parts, kBinnedThreads, room);
  const int64_t unshared = lesser<int64_t>(p.n, kLongestShortRow);
  if (!plan || most < unshared + 2 * kBinnedShareStep) return std::nullopt;
  // A share is rounded up by as much as a step, and by one more for the division's error.
  const int64_t spare = parts > 1 ? 2 * kBinnedShareStep : 0;
  const int64_t wanted = greater(unshared, ceil_div<int64_t>(p.n, parts) + spare);
  const int64_t capacity =
      round_up<int64_t>(lesser(wanted, most - kBinnedShareStep), kBinnedShareStep);
  const Windows& w = p.windows;
  const int64_t in_table = w.is_paged ? int64_t(w.table_width) << w.page_shift : p.n;
  plan->binned_capacity = uint32_t(capacity);
  plan->longest_binned = uint32_t(std::min({(capacity - spare) * parts, in_table, int64_t(p.n)}));
  plan->longest_unshared = kLongestShortRow;
  plan->longest_short = has_short_way(p, gpu) ? kLongestShortRow : 0;
  return plan;
}

Plan plan_streaming(const Problem& p, const Gpu& gpu) {
  const int64_t to_fill_gpu = kStreamBlocksResident * gpu.multiprocessors / p.rows;
  const int64_t longest = p.task == Task::packed ? lesser(p.longest, p.n / p.rows) : p.longest;
  Plan plan = {};
  plan.strategy = Strategy::streaming;
  // Every part reads every part's counts, which must stay well short of its share of the row.
  const int64_t worth_adding_up = int64_t(std::sqrt(double(longest) / kStreamBins));
  plan.parts =
      int(greater<int64_t>(std::min({to_fill_gpu, worth_adding_up, longest / kShortestStream}), 1));
  plan.sorts_apart = p.sorted;
  if (plan.parts > 1) plan.workspace_bytes = size_t(p.rows) * plan.parts * kPartWorkspaceBytes;
  // A guess has a fixed cost, which only a long read repays.
  plan.guesses = p.rows * longest * score_bytes(p.format) >= kBytesWorthAGuess &&
                 p.k >= longest / kGuessRarity;
  return plan;
}

// Merging tiles costs the square of their number, so passes over the output soon do better. A
// packed row's output has no room for those.
int most_tiles_merged(const Problem& p, const Gpu& gpu) {
  if (!gpu.clusters_at_once[kPortableClusterBlocks] || is_barred(Sorter::cluster, gpu)) return 0;
  if (p.task == Task::packed) return kPortableClusterBlocks;
  return score_bytes(p.format) + (p.rows > gpu.multiprocessors / 8);
}

void plan_sort(const Problem& p, const Gpu& gpu, Plan& plan) {
  constexpr int64_t kMostInOneBlock = kMaxThreads * kSortItems;
  constexpr int64_t kFewestInPasses = 2048;  // their counts must fit where the values will go
  int64_t tiles = ceil_div<int64_t>(p.k, kMostInOneBlock);
  if (tiles > 1 && tiles <= most_tiles_merged(p, gpu)) {
    plan.sorter = Sorter::cluster;
  } else if ((tiles > 1 || (is_barred(Sorter::block, gpu) && p.k >= kFewestInPasses)) &&
             p.task != Task::packed) {
    plan.sorter = Sorter::passes;
    // Half-size tiles overlap better, and full ones write longer runs.
    if (tiles <= 8) tiles = ceil_div<int64_t>(p.k, kMostInOneBlock / 2);
  } else {
    // One block merges if it has a thread for each winner, and otherwise sorts by digits.
    const int threads = p.k <= most_merged(p, gpu) / 2 ? p.k : (p.k - 1) / kSortItems + 1;
    plan.sorter = Sorter::block;
    plan.sort_threads =
        p.k == kFromSpans ? kMaxThreads : round_up(std::clamp(threads, 1, kMaxThreads), kWarp);
    return;
  }
  // In a pass, every part reads every part's counts, so there are few.
  plan.sort_parts = int(lesser<int64_t>(tiles, 128));
  plan.sort_threads = int(round_up<int64_t>(ceil_div<int64_t>(p.k, tiles * kSortItems), kWarp));
}

}  // namespace

int64_t slots_needed(const Problem& p) {
  const int skew = scores_are_aligned(p) ? 0 : 16 / score_bytes(p.format) - 1;
  return greater<int64_t>(int64_t(p.longest) + skew, 1);
}

Plan make_plan(const Problem& p, const Gpu& gpu) {
  std::optional<Plan> plan = prefers_bins(p, gpu) ? plan_binned(p, gpu) : std::nullopt;
  if (!plan && prefers_gather(p, gpu)) {
    plan = plan_gather(p, gpu, int(widest_cluster(p, gpu)), gather_threads(p, gpu));
  }
  if (!plan) plan = plan_in_registers(p, gpu);
  if (!plan) plan = plan_streaming(p, gpu);
  if (plan->sorts_apart) plan_sort(p, gpu, *plan);
  plan->overlaps_launches = gpu.overlaps_launches;
  plan->shared_limit = gpu.shared_bytes;
  return *plan;
}

Ways ways_of(const Problem& p, const Plan& plan) {
  Ways ways = way_of(plan.strategy);
  if (plan.strategy == Strategy::cluster) ways |= kSplitWay;
  if (plan.strategy != Strategy::streaming && plan.parts > 1) ways |= kSplitWay;
  if (plan.binned_capacity) ways |= kBinnedWay;
  if (plan.longest_short) ways |= kShortWay;
  if (!p.sorted) return ways;
  if (!plan.sorts_apart || (plan.sorter == Sorter::block && p.k <= plan.sort_threads)) {
    return ways | kMergeWay;
  }
  return ways | way_of(plan.sorter) | (plan.sorter == Sorter::cluster ? kSplitWay : 0);
}

}  // namespace vortex_topk
