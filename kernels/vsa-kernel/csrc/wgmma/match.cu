// Seats the query tiles so that the two of a pair have selected many of the same blocks.
#include <algorithm>

#include "device/grid.cuh"
#include "wgmma/match.h"

namespace vsa::wgmma {
namespace {

// A thread block matches a stretch of one head's tiles, a tile to a thread.
constexpr int kStretch = kThreads;
constexpr int kReach = kWarpSize;  // a tile's partner is less than this far from it

__global__ void __launch_bounds__(kThreads)
    match_kernel(Selection selection, int tiles, int* seats) {
  __shared__ uint32_t words[2][kStretch + kReach];
  __shared__ int overlaps[kStretch][kReach + 1];  // by distance, and padded against bank conflicts
  const int stretches = ceil_div(tiles, kStretch), first = blockIdx.x % stretches * kStretch;
  const int count = min(tiles - first, kStretch), own = threadIdx.x;
  const int64_t first_row = int64_t{blockIdx.x / stretches} * tiles + first;

  const uint32_t* const row = selection.bits + (first_row + min(own, count - 1)) * selection.words;
  int shared_blocks[kReach] = {};
  uint32_t next = __ldg(row);
  for (int word = 0; word < selection.words; ++word) {
    const uint32_t selected = words[word % 2][own] = next;
    next = __ldg(row + min(word + 1, selection.words - 1));
    __syncthreads();
#pragma unroll
    for (int distance = 1; distance < kReach; ++distance) {
      shared_blocks[distance] += __popc(selected & words[word % 2][own + distance]);
    }
  }
#pragma unroll
  for (int distance = 0; distance < kReach; ++distance) {
    overlaps[own][distance] = shared_blocks[distance];
  }
  __syncthreads();
  if (own >= kWarpSize) return;

  // The first tile without a seat takes the best of those after it, and of equals the nearest. No
  // earlier tile can have taken the farthest, so only the last of an odd number stays alone.
  const int distance = lane_index();
  uint32_t seated = 0;  // a bit for each distance
  for (int seat = 0, tile = 0; seat < count; seat += 2) {
    const bool is_free = !(seated >> distance & 1) && tile + distance < count;
    const int merit = overlaps[tile][distance] * kReach + (kReach - distance) % kReach;
    const int best = (kReach - warp_uniform(is_free ? merit : 0) % kReach) % kReach;
    if (distance < min(2, count - seat))
      seats[first_row + seat + distance] = first + tile + distance * best;
    seated |= 1u | 1u << best;
    const int step = __clz(__brev(~seated));
    tile += step;
    seated = __funnelshift_rc(seated, 0, step);
  }
}

}  // namespace

Forward match_tiles(Forward args, cudaStream_t stream) {
  // Only a long pass repays the launch. The batch has no say, as a partner sets the order of sums.
  constexpr int kFewestTiles = 384;
  const int tiles = args.queries.tiles;
  if (std::min(tiles, args.keys.tiles) < kFewestTiles || args.queries.shift) args.seats = nullptr;
  if (!args.seats) return args;
  launch(match_kernel, {int64_t{args.shape.batch} * args.shape.heads * ceil_div(tiles, kStretch)},
         stream, args.selection, tiles, args.seats);
  return args;
}

}  // namespace vsa::wgmma
