// The forward passes for large blocks, whose tiles all meet the same keys.
#pragma once

#include "launch.h"

namespace vsa::wgmma::team {

constexpr int kDim = 128;

inline bool takes(const Forward& args) {
  return args.shape.dim == kDim && args.queries.shift > 0 && !args.only_heads;
}

void forward(const Forward& args, cudaStream_t stream);
void forward_8bit(const Forward& args, const Quantised& copy, cudaStream_t stream);

}  // namespace vsa::wgmma::team
