// The elementwise work between the matrix products of a step, forward and backward.
#pragma once

#include <cmath>

#include "attention/chunk_list.cuh"
#include "attention/headroom.cuh"

namespace vsa {

constexpr float kLog2E = 1.4426950408889634f;

template <int kDim>
constexpr float kScale = kDim == 64 ? 0.125f : 0.08838834764831845f;  // 1 / sqrt(kDim)
template <int kDim>
constexpr float kScaleLog2 = kScale<kDim> * kLog2E;

VSA_DEVICE float fast_exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// One multiply-add scales a score and shifts it, but the shift's rounding error then lands in the
// exponent, and can overflow it. Past this size, rows take a slower way that subtracts first.
constexpr float kLargestShift = 256.f;

VSA_DEVICE bool is_large(float shift) { return fabsf(shift) > kLargestShift; }

// The reference score and the running sum of this thread's two rows.
//
// Any reference gives the same softmax, so long as no weight overflows. It is therefore moved to
// the maximum only when a step's weights turn out large, and most steps look for no maximum at all.
template <class T, int kDim>
class OnlineSoftmax {
 public:
  // Turns scores into unnormalised weights, and rescales `out` if the reference moves.
  template <int kCount>
  VSA_DEVICE void step(float (&scores)[kCount], uint32_t (&weights)[kCount / 2],
                       Accumulator<kDim>& out) {
    float sums[2];
    exponentiate(scores, reference_, weights, sums);
    if (!__all_sync(kAllLanes, sums[0] + sums[1] <= largest_sum_)) {
      move_reference(scores, out);
#pragma unroll
      for (int i = 0; i < kCount; ++i) scores[i] -= reference_[i / 2 % 2];
      exponentiate(scores, {0.f, 0.f}, weights, sums);
    }
    sum_[0] += sums[0];
    sum_[1] += sums[1];
  }

  struct Totals {
    float normaliser, lse;
  };

  VSA_DEVICE Totals finish(int row) const {
    const float sum = row_sum(sum_[row]);
    if (sum == 0.f) return {0.f, -INFINITY};
    return {__frcp_rn(sum), fmaf(__log2f(sum), 1.f / kScaleLog2<kDim>, reference_[row])};
  }

 private:
  // Of a thread's weights in one step. Equal scores give up to 32.
  static constexpr float kLargestSum = 128.f;
  static constexpr float kNoSum = -1.f;

  template <int kCount>
  static VSA_DEVICE void exponentiate(const float (&scores)[kCount], const float (&reference)[2],
                                      uint32_t (&weights)[kCount / 2], float (&sums)[2]) {
#pragma unroll
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const float shift = reference[pair % 2] * kScaleLog2<kDim>;
      const float low = fast_exp2(fmaf(scores[2 * pair], kScaleLog2<kDim>, -shift));
      const float high = fast_exp2(fmaf(scores[2 * pair + 1], kScaleLog2<kDim>, -shift));
      sums[pair % 2] = pair < 2 ? low + high : sums[pair % 2] + (low + high);
      weights[pair] = pack<T>(low, high);
    }
  }

  // Every step has a valid column, so the new reference is finite.
  template <int kCount>
  VSA_DEVICE void move_reference(const float (&scores)[kCount], Accumulator<kDim>& out) {
    float correction[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = reference_[row];
#pragma unroll
      for (int pair = row; pair < kCount / 2; pair += 2) {
        largest = fmaxf(largest, fmaxf(scores[2 * pair], scores[2 * pair + 1]));
      }
      largest = row_max(largest);
      correction[row] = fast_exp2((reference_[row] - largest) * kScaleLog2<kDim>);
      reference_[row] = largest;
      sum_[row] *= correction[row];
    }
#pragma unroll
    for (int i = 0; i < kDim / 2; ++i) out[i] *= correction[i / 2 % 2];
    const float farthest = fmaxf(fabsf(reference_[0]), fabsf(reference_[1]));
    largest_sum_ = is_large(farthest * kScaleLog2<kDim>) ? kNoSum : kLargestSum;
  }

  float reference_[2] = {-INFINITY, -INFINITY};  // unscaled
  float sum_[2] = {0.f, 0.f};                    // of this thread's columns only
  float largest_sum_ = kNoSum;                   // until the references exist, and if one is large
};

// A query's lse, scaled and in base 2; or, if that is large, unscaled, which is larger still. A
// query without keys gets +inf, which makes its probabilities zero.
template <int kDim>
VSA_DEVICE float backward_shift(float lse) {
  static_assert(kScaleLog2<kDim> < 1.f);
  const float shift = lse * kScaleLog2<kDim>;
  return lse == -INFINITY ? INFINITY : is_large(shift) ? lse : shift;
}

// Completes the scores' product and turns them into probabilities, while the gradients' product,
// which was started last, runs on. Padding gets zeros in both, and in the ring.
// `shifts.of_element(i)` is the backward_shift of the query that element i belongs to.
template <class Engine, int kCount, class PerQuery, class Ring>
VSA_DEVICE void to_probabilities(const Engine& engine, float (&scores)[kCount],
                                 float (&gradients)[kCount], PerQuery shifts, bool some_are_large,
                                 const typename Ring::List& list, const Ring& ring, int step) {
  const auto mask = [&](float score) {
    if (!list.has_padding(step)) return;
    engine.template wait<0>(gradients);
    list.mask(scores, step, score);
    list.mask(gradients, step, 0.f);
    ring.zero_padding(step);
  };

  engine.template wait<1>(scores);
  if (some_are_large) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (is_large(shifts.of_element(i))) scores[i] -= shifts.of_element(i);
    }
#pragma unroll
    for (float& shift : shifts.values) shift = is_large(shift) ? 0.f : shift;
  }
  // A branch before the exp lets the assembler mix it with the next mma.sync. One after it keeps
  // the assembler from waiting early for an asynchronous product.
  if constexpr (!Engine::kIsAsynchronous) mask(-INFINITY);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    scores[i] = fast_exp2(fmaf(scores[i], kScaleLog2<Engine::kDim>, -shifts.of_element(i)));
  }
  if constexpr (Engine::kIsAsynchronous) mask(0.f);
}

// Turns the probabilities' gradients into the scores'. The factor kScale is left to the epilogue.
// `dots` holds each query's dot(out, grad_out).
template <class T, int kCount, class PerQuery>
VSA_DEVICE void to_score_gradients(float (&gradients)[kCount], const float (&probabilities)[kCount],
                                   const PerQuery& dots, Headroom<T> headroom) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float dot = dots.of_element(i) * headroom.scale();
    gradients[i] = probabilities[i] * fmaf(gradients[i], headroom.scale(), -dot);
  }
}

template <class T, int kPairs>
VSA_DEVICE void to_weights(uint32_t (&weights)[kPairs], const float (&values)[2 * kPairs]) {
#pragma unroll
  for (int pair = 0; pair < kPairs; ++pair) {
    weights[pair] = pack<T>(values[2 * pair], values[2 * pair + 1]);
  }
}

}  // namespace vsa
