// Reads one GPU and problem from each line, and prints each selection of its schedule as JSON.
#include <cstdio>
#include <iostream>

#include "schedule.h"

using namespace vortex_topk;

void print(int line, const Selection& selection, const Schedule& schedule) {
  const auto& [p, plan] = selection;
  const auto field = [](const char* name, long long value) {
    std::printf("\"%s\":%lld,", name, value);
  };
  std::printf("{");
  field("slots", slots_needed(p));
  field("k", p.k);
  field("sorted", p.sorted);
  field("sieved", p.chunk_shift != 0);
  field("workspace_bytes", schedule.workspace_bytes);
  field("fixed_shared_bytes", kFixedSharedBytes);
  field("aimed_shared_bytes", kAimedSharedBytes);
  field("binned_bytes", binned_bytes(plan.binned_capacity));
#define FIELD(name) field(#name, static_cast<long long>(plan.name))
  FIELD(strategy), FIELD(threads), FIELD(groups), FIELD(parts), FIELD(overlaps_launches);
  FIELD(sorts_apart), FIELD(sorter), FIELD(sort_threads), FIELD(sort_parts);
  FIELD(winner_capacity), FIELD(candidate_capacity), FIELD(shared_bytes);
  FIELD(binned_capacity), FIELD(longest_binned), FIELD(longest_unshared);
  std::printf("\"line\":%d}\n", line);
}

int main() {
  Gpu gpu = {};
  int cluster_span, task, format, offset;
  Problem p = {};
  for (int line = 0; std::cin >> gpu.multiprocessors >> gpu.shared_bytes >> cluster_span >> task >>
                     format >> p.rows >> p.longest >> p.k >> p.sorted >> offset;
       ++line) {
    // A cluster lies within one group of `cluster_span` multiprocessors.
    gpu.overlaps_launches = cluster_span > 0;
    for (int blocks = 1; blocks <= kMaxClusterBlocks; ++blocks) {
      gpu.clusters_at_once[blocks] =
          cluster_span ? gpu.multiprocessors / cluster_span * (cluster_span / blocks) : 0;
    }
    p.task = Task(task);
    p.format = Format(format);
    p.n = p.task == Task::packed ? int32_t(lesser<int64_t>(int64_t(p.rows) * p.longest, INT32_MAX))
                                 : p.longest;
    p.scores = reinterpret_cast<const void*>(uintptr_t(4096 + offset));
    p.score_stride = p.n;
    p.out_stride = p.task == Task::packed ? int64_t(p.rows) * greater(p.k, 64) : p.k;
    const Schedule schedule = make_schedule(p, gpu);
    if (schedule.sieve) print(line, schedule.sieve->of_chunks, schedule);
    print(line, schedule.of_winners, schedule);
  }
}
