// The softmax around an FP8 product.
//
// It takes no exponentials. The bits of an FP8 number are nearly eight times its logarithm, so a
// weight is its logit, scaled and rounded to a byte. That errs by 3.1%, where the nearest FP8
// number to the exponential would err by 2.7%.
//
// FP8 has little range, so each step's weights are relative to that step's own maximum. Its tensor
// cores keep only some 14 bits of a sum, so each step's product starts from zero, and is added to
// the row's total in fp32.
#pragma once

#include "attention/softmax.cuh"
#include "wgmma/eight_bit/ring.cuh"

namespace vsa::wgmma::eight_bit {

using Products = int[List::kColumns / 2];
using Scores = Accumulator<List::kColumns>;
using Weights = uint32_t[2 * kStepChunks];
using StepSums = Accumulator<kDim + 8>;

// The byte 118 stands for 224, which is as far above its true power of two as the average byte is.
constexpr float kTopByte = 118.f;
constexpr float kLog2TopWeight = 7.80735492f;

// The bits of a subnormal half count in this unit, so converting to one rounds to an integer.
constexpr float kByteUnit = 0x1p-24f;

// Negative numbers become zero.
VSA_DEVICE uint32_t to_bytes(float first, float second, float third, float fourth) {
  uint32_t low, high;
  asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(low) : "f"(first), "f"(second));
  asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(high) : "f"(third), "f"(fourth));
  return __byte_perm(low, high, 0x6420);
}

// Fills in one row's weights, and gives its largest logit, in base 2.
VSA_DEVICE float weigh_row(Weights& weights, const Scores& scores, int row,
                           const float (&key_scales)[kStepChunks], float query_scale) {
  float top;
#pragma unroll
  for (int chunk = 0; chunk < kStepChunks; ++chunk) {
    const float* own = scores + 8 * chunk + 2 * row;
    const float best = fmaxf(fmaxf(own[0], own[1]), fmaxf(own[4], own[5])) * key_scales[chunk];
    top = chunk ? fmaxf(top, best) : best;
  }
  top = row_max(top);

  // Among logits past 2^16, rounding could carry the winner out of its byte. They are scaled down.
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(fabsf(top)));
  const float slope = fminf(query_scale * (8 * kByteUnit), inverse * (0x1p16f * 8 * kByteUnit));
  const float shift = fmaf(-top, slope, kTopByte * kByteUnit);
#pragma unroll
  for (int chunk = 0; chunk < kStepChunks; ++chunk) {
    const float* own = scores + 8 * chunk + 2 * row;
    const auto byte = [&](int i) { return fmaf(own[i], key_scales[chunk] * slope, shift); };
    weights[2 * chunk + row] = to_bytes(byte(0), byte(4), byte(1), byte(5));
  }
  return top * query_scale;
}

// This thread's part of two rows, summed over the steps so far.
class Totals {
 public:
  // What a step with these top logits counts for. The reference moves only far behind them.
  VSA_DEVICE void weigh(const float (&top)[2], float (&factors)[2]) {
    if (__any_sync(kAllLanes, fmaxf(top[0] - reference_[0], top[1] - reference_[1]) > kLead)) {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float moved = fmaxf(reference_[row], top[row]);
        factors[row] = fast_exp2(reference_[row] - moved);
        reference_[row] = moved;
        weight_[row] *= factors[row];
      }
#pragma unroll
      for (int i = 0; i < kDim / 2; ++i) values_[i] *= factors[i / 2 % 2];
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) factors[row] = fast_exp2(top[row] - reference_[row]);
  }

  VSA_DEVICE void add(const StepSums& sums, const float (&factors)[2]) {
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) values_[i] = fmaf(sums[i], factors[i / 2 % 2], values_[i]);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      weight_[row] = fmaf(sums[kDim / 2 + 2 * row], factors[row], weight_[row]);
    }
  }

  // In the units of the unscaled scores. A row without keys gets -inf.
  VSA_DEVICE float lse(int row) const {
    return (reference_[row] + (__log2f(weight_[row]) - kLog2TopWeight)) * (1.f / kScaleLog2<kDim>);
  }

  // One of this thread's vectors of a row, as shares of the values' limits.
  template <class T>
  VSA_DEVICE Columns<T> average(int row, int vector) const {
    const float weight = weight_[row];
    const float normaliser = weight == 0.f ? 0.f : __fdividef(1.f / kLargestFp8, weight);
    Columns<T> result;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      result.values[i] = values_[16 * vector + i / 2 * 4 + 2 * row + i % 2] * normaliser;
    }
    return result;
  }

 private:
  static constexpr float kLead = 24.f;

  Accumulator<kDim> values_ = {};
  float weight_[2] = {0.f, 0.f};
  float reference_[2] = {-INFINITY, -INFINITY};
};

}  // namespace vsa::wgmma::eight_bit
