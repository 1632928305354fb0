// The launches that carry a schedule out.
#pragma once

#include <cuda_runtime_api.h>

#include "page_counts.h"
#include "schedule.h"

namespace vortex_topk {

void run_schedule(Schedule schedule, void* workspace, cudaStream_t stream);

// Both ask about the current device.
bool can_overlap_launches();
ClusterCounts count_clusters(cudaStream_t stream);

void launch_page_counts(const PageCounts& counts, const Gpu& gpu, cudaStream_t stream);

void launch_resident(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_cluster(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_single_read(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_split_read(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_binned(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_split_binned(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_streaming(const Problem& p, const Plan& plan, void* workspace, cudaStream_t stream);
void launch_sort(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_merge_sort(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_long_sort(const Problem& p, const Plan& plan, cudaStream_t stream);

// Writes the inputs of `middle`, the selection among each row's middle chunks.
void launch_chunk_bests(const Problem& p, const Problem& middle, const Plan& plan,
                        cudaStream_t stream);

}  // namespace vortex_topk
