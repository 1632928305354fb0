// How a problem is laid over the GPU, and the launchers that carry a plan out.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

#include "problem.h"

namespace vortex_topk {

constexpr int kWarp = 32;
constexpr int kGroup = 8;  // neighbouring scores that one thread loads together
constexpr int kMaxGroups = 4;
constexpr int kMaxThreads = 1024;
constexpr int kMaxClusterBlocks = 8;
constexpr int kClusterMessageBytes = 2048;
constexpr int kStreamThreads = 512;
constexpr int kStreamBlocksResident = 2;  // on one multiprocessor
constexpr int kStreamBins = 256;
constexpr int kSortRun = 2048;  // winners that one block of the separate sort orders

// A streaming thread keeps 64 bytes in flight.
constexpr int stream_groups(int score_bytes) { return 8 / score_bytes; }
constexpr int stream_passes(int score_bytes) { return score_bytes; }

// What one part of a split row leaves in the workspace: its search, and a histogram for each pass.
constexpr size_t part_workspace_bytes(int score_bytes) {
  return 16 + stream_passes(score_bytes) * kStreamBins * sizeof(uint32_t);
}

enum class Strategy {
  resident,   // one block holds a row in registers
  cluster,    // the blocks of a cluster do
  streaming,  // one or more blocks read a row once for each pass
};

struct Gpu {
  int multiprocessors;
  bool clusters;
  bool overlaps_launches;
};

struct Plan {
  Strategy strategy;
  int threads;
  int groups;  // a thread
  int parts;   // blocks a row
  bool overlaps_launches;
  bool loads_early;  // read whole rows without waiting for their lengths
  bool holds_pages;  // fetch every page id during the search, not just the winners' after it
  bool sorts_apart;  // sort with further launches

  // Shared memory for the winners holds their slots, then the sort's buffers.
  uint32_t winner_capacity;
  uint32_t sort_offset;
  uint32_t shared_bytes;

  size_t workspace_bytes;
};

Plan make_plan(const Problem& p, const Gpu& gpu);
void run_plan(const Problem& p, const Plan& plan, void* workspace, cudaStream_t stream);

// Both ask about the current device.
bool can_overlap_launches();
bool can_launch_clusters();

void launch_resident(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_cluster(const Problem& p, const Plan& plan, cudaStream_t stream);
void launch_streaming(const Problem& p, const Plan& plan, void* workspace, cudaStream_t stream);
void launch_sort(const Problem& p, const Plan& plan, cudaStream_t stream);

}  // namespace vortex_topk
