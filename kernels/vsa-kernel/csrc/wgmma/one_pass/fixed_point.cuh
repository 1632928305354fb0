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

// Times a row's inverse norm, this turns its gradient into integers. Zero if the head is not taken.
VSA_DEVICE float head_scale(const OnePass& scratch, int head) {
  const float peaks =
      __uint_as_float(scratch.key_peaks[head]) * __uint_as_float(scratch.value_peaks[head]);
  const bool is_taken = !scratch.skipped[head] && peaks >= kSmallestPeaks && peaks <= kLargestPeaks;
  return is_taken ? __fdividef(0x1p30f, peaks) : 0.f;
}

}  // namespace vsa::wgmma::one_pass
