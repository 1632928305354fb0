// How a problem is laid over the GPU. Planning needs neither a GPU nor CUDA's headers.
#pragma once

#include <array>
#include <cstddef>

#include "problem.h"

namespace vortex_topk {

constexpr int kWarp = 32;
constexpr int kGroup = 8;  // neighbouring scores that one thread loads together
constexpr int kMaxGroups = 4;
constexpr int kMaxThreads = 1024;
constexpr int kPortableClusterBlocks = 8;  // only some GPUs allow more
constexpr int kMaxClusterBlocks = 16;
constexpr int kClusterMessageBytes = 1024;
constexpr uint32_t kMostCountedInAMessage = 0xFFFF;
constexpr int kFixedSharedBytes =
    7 * 1024 + 512;                         // at most, in a kernel; winners may have the rest
constexpr int kBytesReservedABlock = 1024;  // of shared memory, by the system
constexpr int kStreamThreads = 512;
constexpr int kStreamBlocksResident = 2;  // on one multiprocessor
constexpr int kStreamBins = 256;
constexpr int kGuessRarity = 128;  // a sample can place the k-th if one score in this many wins
constexpr int kSortItems = 8;      // winners that one thread of a radix sort holds
constexpr int kDigits = 256;

// A streaming thread keeps 64 bytes in flight.
constexpr int stream_groups(int score_bytes) { return 8 / score_bytes; }

// A key and a position. Only in a whole row that one block holds is the position below 2^16.
constexpr int sort_entry_bytes(int score_bytes, bool sieved) {
  return sieved ? 8 : 2 * score_bytes;
}

constexpr int kCandidateBytes = 8;          // a score and its position
constexpr int kMostCandidatesAThread = 31;  // an odd number that fits a verdict

constexpr int kAimedBins = 256;  // and the fewest threads that can read them
constexpr int kMostFinalists = 256;
constexpr int kAimedSharedBytes = 11136;  // and two for each winner

constexpr int kBinnedThreads = 512;
constexpr int kBinnedBlocksResident = 2;  // on one multiprocessor
constexpr int kLongestShortRow = 8 * kBinnedThreads;
constexpr int kMostBinnedFinalists = kBinnedThreads;
constexpr int kMostBinnedCandidates = 5 * kBinnedThreads;    // k and the finalists
constexpr int kMostBinnedScores = 31 * 16 * kBinnedThreads;  // in one block
constexpr uint32_t kBinnedShareStep = 32;
constexpr int kBinnedSharedBytes = 15248;

// A block keeps a byte and a bit for each score.
constexpr size_t binned_bytes(uint32_t scores) { return kBinnedSharedBytes + scores + scores / 8; }

// Each block of a cluster has room for two rounds of everyone's messages.
constexpr int inbox_bytes(int parts) { return parts > 1 ? 2 * parts * kClusterMessageBytes : 0; }

// What one part of a split row leaves in the workspace: its search, and two passes' counts.
constexpr size_t kPartWorkspaceBytes = 16 + 2 * kStreamBins * sizeof(uint32_t);

enum class Strategy {
  resident,   // one block holds a row in registers
  cluster,    // the blocks of a cluster do
  streaming,  // one or more blocks read a row once for each pass
  gather,     // a block or a cluster reads a row once, and keeps the scores that may win
  aimed,      // a block or a cluster holds an fp32 row, and aims its one pass by a sample
};

enum class Sorter {
  block,    // one block holds a row's winners
  cluster,  // the blocks of a cluster sort a tile each, and merge them
  passes,   // a radix sort through the output, with launches for each digit
};

// Sets of what a schedule may use, a bit for each, in the order of _ways.py. Tests ask which ran,
// and the benchmark bars each in turn to see what it earns. The last resorts, streaming and the
// passes, cannot be barred.
using Ways = uint32_t;
constexpr Ways way_of(Strategy strategy) { return 1 << int(strategy); }
constexpr Ways way_of(Sorter sorter) { return 1 << 5 << int(sorter); }
constexpr Ways kMergeWay = 1 << 8, kSieveWay = 1 << 9, kShortWay = 1 << 10, kBinnedWay = 1 << 11;
constexpr Ways kSplitWay = 1 << 12;  // any kernel of the cluster group

// By their number of blocks, how many clusters fit with a multiprocessor to each block.
using ClusterCounts = std::array<int, kMaxClusterBlocks + 1>;

struct Gpu {
  int multiprocessors;
  int shared_bytes;  // the most that a block can ask for
  bool overlaps_launches;
  ClusterCounts clusters_at_once;
  Ways barred;
};

struct Plan {
  Strategy strategy;
  int threads;
  int groups;  // a thread
  int parts;   // blocks a row
  bool overlaps_launches;
  bool loads_early;  // read rows without waiting for their lengths
  bool holds_pages;  // fetch every page id during the search, not just the winners' after it
  bool guesses;      // aim a streamed row's first pass by a sample

  // For aiming, as a gather also does with a short fp32 row.
  uint32_t longest_unshared;  // slots that a cluster leaves to one block
  uint32_t shortest_share;
  uint32_t reciprocal_of_parts;  // times 2^32, rounded up

  // For binning, which goes before gathering. All are 0 without it.
  uint32_t longest_binned;
  uint32_t longest_short;
  uint32_t binned_capacity;  // scores in one block

  // For gathering.
  uint32_t candidate_capacity;
  uint32_t prefetched_steps;  // asked for before the guess

  bool sorts_apart;  // sort with further launches
  Sorter sorter;
  int sort_threads;
  int sort_parts;  // blocks a row, where it has several

  // Shared memory for the winners holds their slots, then the sort's buffers.
  uint32_t winner_capacity;
  uint32_t sort_offset;
  uint32_t shared_bytes;
  int shared_limit;

  size_t workspace_bytes;
};

Plan make_plan(const Problem& p, const Gpu& gpu);
Ways ways_of(const Problem& p, const Plan& plan);

// The slots that hold a row, which may start anywhere in a 16-byte vector.
int64_t slots_needed(const Problem& p);

}  // namespace vortex_topk
