// The two products of a step in 8 bits.
#pragma once

#include "wgmma/eight_bit/softmax.cuh"

namespace vsa::wgmma::eight_bit {

constexpr int kDepth = 32;  // of one product

VSA_DEVICE void start_scores(Products& products, uint32_t queries, uint32_t keys) {
  const Descriptor a(queries, kCoreBytes, 8 * kDim, Swizzle::none);
  const Descriptor b(keys, kCoreBytes, 8 * kDim, Swizzle::none);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < kDim / kDepth; ++slice) {
    multiply(products, a.at(2 * slice * kCoreBytes), b.at(2 * slice * kCoreBytes), slice > 0);
  }
  commit_products();
}

VSA_DEVICE void start_sums(StepSums& sums, Weights& weights, uint32_t values) {
  const Descriptor b(values, kValueChunkBytes, kCoreBytes, Swizzle::none);
  pin(weights);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < List::kColumns / kDepth; ++slice) {
    multiply(sums, weights + 4 * slice, b.at(2 * slice * kValueChunkBytes), slice > 0);
  }
  commit_products();
}

}  // namespace vsa::wgmma::eight_bit
