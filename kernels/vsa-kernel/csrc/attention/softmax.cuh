// The elementwise work between the matrix products of a step, forward and backward.
#pragma once

#include "attention/chunk_list.cuh"

namespace vsa {

constexpr float kLog2E = 1.4426950408889634f;
constexpr float kLn2 = 0.6931471805599453f;

template <int kDim>
constexpr float kScale = kDim == 64 ? 0.125f : 0.08838834764831845f;  // 1 / sqrt(kDim)
template <int kDim>
constexpr float kScaleLog2 = kScale<kDim> * kLog2E;

using Scores = Accumulator<kTileRows>;
using Weights = Operand<kTileRows>;

VSA_DEVICE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// The running maximum and sum of this thread's two rows.
template <class T, int kDim>
class OnlineSoftmax {
 public:
  // Turns scores into unnormalised weights, and moves `out` to the new maximum. Every step has a
  // valid column, so that maximum is finite.
  VSA_DEVICE void step(const Scores& scores, Weights& weights, Accumulator<kDim>& out) {
    float shift[2], correction[2];
    bool moved = false;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = fmaxf(scores[2 * row], scores[2 * row + 1]);
#pragma unroll
      for (int pair = row + 2; pair < kTileRows / 4; pair += 2) {
        largest = fmaxf(largest, fmaxf(scores[2 * pair], scores[2 * pair + 1]));
      }
      shift[row] = fmaxf(shift_[row], row_max(largest) * kScaleLog2<kDim>);
      correction[row] = fast_exp2(shift_[row] - shift[row]);
      moved |= shift[row] != shift_[row];
      shift_[row] = shift[row];
    }
    if (__any_sync(kAllLanes, moved)) {
#pragma unroll
      for (int i = 0; i < kDim / 2; ++i) out[i] *= correction[i / 2 % 2];
      sum_[0] *= correction[0];
      sum_[1] *= correction[1];
    }
#pragma unroll
    for (int pair = 0; pair < kTileRows / 4; ++pair) {
      const float low = fast_exp2(fmaf(scores[2 * pair], kScaleLog2<kDim>, -shift[pair % 2]));
      const float high = fast_exp2(fmaf(scores[2 * pair + 1], kScaleLog2<kDim>, -shift[pair % 2]));
      sum_[pair % 2] += low + high;
      weights[pair] = pack<T>(low, high);
    }
  }

  struct Totals {
    float normaliser, lse;
  };

  VSA_DEVICE Totals finish(int row) const {
    const float sum = row_sum(sum_[row]);
    if (sum == 0.f) return {0.f, -INFINITY};
    return {__frcp_rn(sum), (shift_[row] + __log2f(sum)) * kLn2};
  }

 private:
  float shift_[2] = {-INFINITY, -INFINITY};  // the largest scaled score, in base 2
  float sum_[2] = {0.f, 0.f};                // of this thread's columns only
};

// What the backward pass needs of a query: x is its lse in base 2, y is dot(out, grad_out).
// A query without keys gets +inf, which makes its probabilities zero.
VSA_DEVICE float2 make_row_stats(float lse, float out_dot_grad) {
  return {lse == -INFINITY ? INFINITY : lse * kLog2E, out_dot_grad};
}

// Completes the two products that were started last, and turns the scores into probabilities and
// the probabilities' gradients into the scores'. The factor kScale is left to the epilogue.
// `stats.of_element(i)` gives the statistics of the query that element i belongs to.
template <class Engine, int kCount, class Stats>
VSA_DEVICE void softmax_backward(const Engine& engine, float (&scores)[kCount],
                                 float (&gradients)[kCount], const Stats& stats,
                                 const ChunkList& list, int step, int first_chunk) {
  engine.template wait<1>(scores);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    scores[i] = fast_exp2(fmaf(scores[i], kScaleLog2<Engine::kDim>, -stats.of_element(i).x));
  }
  // This branch also keeps the assembler from waiting early, so the second product hides the exp.
  list.mask(scores, step, first_chunk, 0.f);

  engine.template wait<0>(gradients);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    gradients[i] = scores[i] * (gradients[i] - stats.of_element(i).y);
  }
  list.mask(gradients, step, first_chunk, 0.f);
}

template <class T, int kPairs>
VSA_DEVICE void to_weights(uint32_t (&weights)[kPairs], const float (&values)[2 * kPairs]) {
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) {
    weights[pair] = pack<T>(values[2 * pair], values[2 * pair + 1]);
  }
}

}  // namespace vsa
