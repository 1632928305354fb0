// Pairs each head's keys, and chooses the heads whose pairs share enough to gain from one kernel.
#pragma once

#include "wgmma/one_pass/borrowed.cuh"
#include "wgmma/one_pass/pair_selection.cuh"

namespace vsa::wgmma::one_pass {

// The two tiles of a large block are selected alike.
__host__ __device__ inline int strides_to_try(const Backward& args) {
  const int longest = args.keys.shift > 0 ? 0 : args.keys.tiles / kMembers;
  return longest < kLongestStride ? longest : kLongestStride;
}

// A warp scores one stride of one head, by the queries that sampled pairs agree on.
__global__ void try_strides_kernel(const __grid_constant__ Backward args, const OnePass scratch) {
  constexpr int kSampledPairs = 64, kLanesInPair = 8;
  const int64_t trial = global_warp_index();
  if (trial / strides_to_try(args) >= spare_head(args)) return;
  const Head head(trial / strides_to_try(args), args.shape.heads);
  const Pairing pairing = {args.keys.tiles, int(trial % strides_to_try(args)) + 1};
  const uint32_t* const rows = selection_row(args.transposed, args.keys, head, 0);
  const int words = args.transposed.words;

  uint32_t agreements = 0;
  for (int sample = lane_index(); sample < kSampledPairs; sample += kWarpSize) {
    const int pair = sample * (args.keys.tiles / kMembers) / kSampledPairs;
    const int tiles[] = {pairing.tile(pair, 0), pairing.tile(pair, 1)};
    for (int first = 0; first < words; first += kLanesInPair) {
      const int word = first + lane_index() % kLanesInPair;
#pragma unroll
      for (int holder = 0; holder < kLanesInPair; ++holder) {
        const auto bits_of = [&](int member) {
          const int64_t tile = __shfl_sync(kAllLanes, tiles[member], holder, kLanesInPair);
          return word < words ? __ldg(rows + tile * words + word) : 0;
        };
        agreements += __popc(~(bits_of(0) ^ bits_of(1)));
      }
    }
  }
  agreements = __reduce_add_sync(kAllLanes, agreements);
  if (lane_index() == 0) atomicMax(scratch.pairings + head.flat, pairing.entry(agreements));
}

// Measured times, in hundredths of what the two other kernels take when one tile meets another.
constexpr int kSharedCost = 163;  // both members meet a tile
constexpr int kLoneCost = 110;    // one does, while the other meets another
constexpr int kWaitingCost = 15;  // more, if the other has none left
constexpr int kPairCost = 600;    // the kernels before and after, and a team's start and end

// Past this many queries, a head's sums fall out of L2, and a pair must share much more to gain.
constexpr int kQueriesInCache = 49152;
constexpr int kLoneCostPastCache = 190;

// One thread block a head, and one sampled pair of tiles a thread.
__global__ void choose_heads_kernel(const __grid_constant__ Backward args, const OnePass scratch) {
  const Head head(blockIdx.x, args.shape.heads);
  const PairSelection selection(args, head, Pairing::of(args, scratch, head),
                                threadIdx.x * pairs_in_head(args) / kThreads);
  int both = 0, first = 0, second = 0;
  for (int word = 0; word < args.transposed.words; ++word) {
    both += __popc(selection.word(kBoth, word)) << args.queries.shift;
    first += __popc(selection.word(kFirst, word)) << args.queries.shift;
    second += __popc(selection.word(kSecond, word)) << args.queries.shift;
  }
  const bool fits_cache = args.queries.tiles * kTileRows <= kQueriesInCache;
  const int cost = kPairCost + both * kSharedCost +
                   (first + second) * (fits_cache ? kLoneCost : kLoneCostPastCache) +
                   abs(first - second) * kWaitingCost;
  const bool gains = sum_over_block(100 * (2 * both + first + second) - cost) > 0.f;
  if (threadIdx.x == 0) scratch.skipped[head.flat] = !gains || head.flat == spare_head(args);
}

}  // namespace vsa::wgmma::one_pass
