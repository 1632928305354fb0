// Which two tiles of keys a team keeps.
//
// In a video, the tile most like another lies one step away in time, height or width. Which of
// these depends on the head, and the kernels know no grid. So each head has a stride, which
// choice.cuh finds. A run of that many tiles pairs off with the next run, and tiles past the last
// two whole runs pair with their neighbours.
#pragma once

#include "wgmma/team/team.cuh"

namespace vsa::wgmma::one_pass {

using team::kMembers;

constexpr int kLongestStride = 1 << 12;

__host__ __device__ inline int pairs_in_head(const Backward& args) {
  return ceil_div(args.keys.tiles, kMembers);
}

struct Pairing {
  int tiles, stride;

  // For OnePass::pairings, where the highest score wins, and zero stands for a stride of one.
  VSA_DEVICE uint32_t entry(uint32_t score) const { return score * kLongestStride + stride - 1; }

  static VSA_DEVICE Pairing of(const Backward& args, const OnePass& scratch, const Head& head) {
    return {args.keys.tiles, int(scratch.pairings[head.flat] % kLongestStride) + 1};
  }

  // Of an odd number of tiles, the last pair's second is one past the end.
  VSA_DEVICE int tile(unsigned pair, int member) const {
    const int in_run = pair % stride, first = kMembers * (pair - in_run);
    const bool runs_are_whole = first + kMembers * stride <= tiles;
    return runs_are_whole ? first + in_run + member * stride : kMembers * pair + member;
  }
};

}  // namespace vsa::wgmma::one_pass
