#include "launchers.h"

namespace vortex_topk {
namespace {

void run_selection(const Problem& p, const Plan& plan, void* workspace, cudaStream_t stream) {
  const bool reads_once = plan.strategy == Strategy::gather || plan.strategy == Strategy::aimed;
  if (plan.strategy == Strategy::resident) launch_resident(p, plan, stream);
  if (reads_once && plan.parts == 1)
    (plan.binned_capacity ? launch_binned : launch_single_read)(p, plan, stream);
#ifdef HAS_GROUP_CLUSTER
  if (reads_once && plan.parts > 1)
    (plan.binned_capacity ? launch_split_binned : launch_split_read)(p, plan, stream);
  if (plan.strategy == Strategy::cluster) launch_cluster(p, plan, stream);
#endif
  if (plan.strategy == Strategy::streaming) launch_streaming(p, plan, workspace, stream);
}

}  // namespace

void run_schedule(Schedule schedule, void* workspace, cudaStream_t stream) {
  auto& [p, plan] = schedule.of_winners;
  if (schedule.sieve) {
    Sieve& sieve = *schedule.sieve;
    auto& [chunks, chunks_plan] = sieve.of_chunks;
    char* const start = static_cast<char*>(workspace);
    chunks.scores = start + sieve.bests_at;
    chunks.scores_end = start + sieve.bests_at + bytes_of_scores(chunks);
    chunks.lengths = reinterpret_cast<int32_t*>(start + sieve.chunk_counts_at);
    chunks.out_pages = reinterpret_cast<int32_t*>(start + sieve.chunks_at) + 1;
    launch_chunk_bests(p, chunks, plan, stream);
    chunks_plan.overlaps_launches = plan.overlaps_launches = sieve.overlaps_selections;
    run_selection(chunks, chunks_plan, workspace, stream);
    p.chunks = chunks.out_pages - 1;
  }
  run_selection(p, plan, workspace, stream);
  if (!plan.sorts_apart) return;
  // A sort's blocks would pile up too, and it is too long to gain from an early start.
  plan.overlaps_launches = false;
  if (plan.sorter == Sorter::block) launch_sort(p, plan, stream);
#ifdef HAS_GROUP_CLUSTER
  if (plan.sorter == Sorter::cluster) launch_merge_sort(p, plan, stream);
#endif
  if (plan.sorter == Sorter::passes) launch_long_sort(p, plan, stream);
}

}  // namespace vortex_topk
