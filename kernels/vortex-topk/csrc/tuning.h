// The numbers that were tuned on Hopper. They only choose between ways that are all right.
// A multiprocessor's load is the slots of all the rows that it gets.
#pragma once

#include <cstdint>

namespace vortex_topk::tuning {

// Resident.
constexpr int64_t kLightLoad = 3072;    // up to here, one group a thread and held pages
constexpr int64_t kMediumLoad = 16384;  // up to here, two groups and loads before the length
constexpr int64_t kLongestOfTwoGroups = 8192;

// Cluster.
constexpr int64_t kShortestClusterPart = 8192;
constexpr int64_t kSlotsWorthACluster = 24576;

// Aimed.
constexpr int64_t kLongestUnaimedRow = 4096 + 8;
constexpr int64_t kMostAimedWinners = 6144;
constexpr int64_t kMostWinnersOfFewThreads = 1024;
constexpr int64_t kLongestUnsharedAim = 8192;
constexpr int64_t kFewestAimedParts = 4;
constexpr int64_t kLongestOfUsualClusters = 65536 + 8;
constexpr int64_t kShortestAimedPart = 4096;   // of the buffer's width
constexpr int64_t kShortestAimedShare = 2048;  // of a row's own length

// Binned.
constexpr int kLongestUnbinnedBuffer = 8192;
constexpr int kLongestOfUsualCrews = 262144;  // wider clusters are slow to trade
constexpr int kLeastBytesOfL1 = 32 << 10;     // taken from shared memory, for the loads in flight
constexpr int kWidestFilledBuffer = 131072;   // the rows of a wider one are mostly far shorter
constexpr int kPercentBesideGathers = 83;     // of the rest, where rows may be too long to keep
constexpr int kPercentBesideSmallGathers = 67;

// Gather.
constexpr int64_t kBytesWorthGathering = 80 << 10;  // of a row, when rows outnumber multiprocessors
constexpr int64_t kMost16BitSlotsHeld = 49152 + 8;  // by a multiprocessor, when they do not
constexpr int64_t kLeastSlotsAWinner = 12;          // with fewer, most scores are candidates
constexpr int kSmallGatherThreads = 256;
constexpr int64_t kMostWinnersOfSmallBlocks = 768;
constexpr int64_t kMostWinnersOfHalfBlocks = 4096;
constexpr int64_t kLongestOfSmallBlocks = 131072;   // they prefetch this row's 64-token pages
constexpr int64_t kLongestOfCrowdedBlocks = 49152;  // small, with more winners but many rows
constexpr int64_t kSpareCandidates = 1024;          // at least, beyond twice k
constexpr int kPercentOfSharedMemory = 72;          // the rest is L1, which loads in flight need
constexpr int kPrefetchedSteps = 2;
constexpr int64_t kBytesOfAQuickPart = 400 << 10;  // streaming has more launches than this is worth
constexpr int kIdleMultiprocessorsABlock = 6;      // with more, streaming's many parts do better

// Streaming.
constexpr int64_t kShortestStream = 16384;  // keeps the workspace near a sixteenth of the scores
constexpr int64_t kBytesWorthAGuess = 24 << 20;

// Sorting: the most winners that a lone block merges.
constexpr int64_t kMostMerged16Bit = 1280;
constexpr int64_t kMostMerged32Bit = 2048;

// Rough times in microseconds, which say whether the sieve pays.
constexpr double kBytesAMicrosecond = 22700;  // for one multiprocessor

struct Cost {
  double fixed;
  double alone;    // times the reading of a block's own scores
  double crowded;  // times one read of all the scores
};

constexpr Cost kResidentCost = {2.5, 0.75, 1.3};
constexpr double kSieveLaunchCost = 2;
constexpr double kScatteredReadCost = 2;

constexpr Cost gather_cost(int parts) { return {parts > 8 ? 8.5 : 6.5, 0.55, 1.05}; }

constexpr Cost cluster_cost(int parts, int waves) {
  const double crowding = parts <= 2 ? 1.35 : 1.9;
  return {parts > 8 ? 5.5 : 3.5, 0.75 * (waves > 1 ? crowding * waves : 1), crowding};
}

constexpr Cost streaming_cost(int score_bytes, bool guesses) {
  return {2.5 + 4 * score_bytes + 5 * guesses, 0, 1.8 + 0.6 * score_bytes - guesses};
}

}  // namespace vortex_topk::tuning
