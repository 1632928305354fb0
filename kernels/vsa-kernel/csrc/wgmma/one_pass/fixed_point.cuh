// The queries' gradient is summed across thread blocks in 32-bit integers. Unlike floats, they give
// the same sum in any order.
//
// An element of a row's gradient, before kScale, is at most |grad_out| max|v| max|k|, with L2 norms
// for the first two and the largest element for the third. That bound becomes 2^30.
#pragma once

#include "attention/tile.cuh"
#include "wgmma/team/launch.h"

namespace vsa::wgmma::one_pass {

using team::kDim;

// Within these limits, a row's scale is a normal float.
constexpr float kSmallestNorm = 0x1p-60f, kLargestNorm = 0x1p30f;
constexpr float kSmallestPeaks = 0x1p-30f, kLargestPeaks = 0x1p30f;

// Times a row's inverse norm, this turns its gradient into integers. Zero if the head is skipped.
VSA_DEVICE float head_scale(const HeadSurvey& survey) {
  const float peaks = __uint_as_float(survey.key_peak) * __uint_as_float(survey.value_peak);
  const bool is_taken = !survey.is_skipped && peaks >= kSmallestPeaks && peaks <= kLargestPeaks;
  return is_taken ? __fdividef(0x1p30f, peaks) : 0.f;
}

// A chunk's sums lie as a warp holds them: vector i of a lane is elements 4i to 4i + 3 of its
// Accumulator.
template <int kColumns>
struct ChunkSums {
  int4 vectors[kColumns / 8][kWarpSize];
};

// The heads of one launch.
struct Batch {
  OnePass scratch;
  int first_head;
  int* sums;

  VSA_DEVICE Head head(const Backward& args, int blocks_per_head) const {
    return Head(first_head + blockIdx.x / blocks_per_head, args.shape.heads);
  }

  VSA_DEVICE ChunkSums<kDim>* sums_of(const Backward& args, const Head& head) const {
    const int64_t chunks_before = int64_t{head.flat - first_head} * args.queries.tiles * kWarps;
    return reinterpret_cast<ChunkSums<kDim>*>(sums) + chunks_before;
  }
};

}  // namespace vsa::wgmma::one_pass
