// All three gradients in five products. A team keeps two tiles of keys and values, and streams the
// queries that selected either. Scores are transposed: rows are keys and columns are queries.
#pragma once

#include "attention/epilogue.cuh"
#include "wgmma/one_pass/query_ring.cuh"
#include "wgmma/one_pass/query_sums.cuh"
#include "wgmma/one_pass/survey.cuh"

namespace vsa::wgmma::one_pass {

using Budget = team::Registers<240>;

template <class T>
struct GradientStorage {
  QueryRing::Tiles stages;
  typename Engine<T, kDim>::SharedTile::Storage keys[kMembers], values[kMembers];
  typename QuerySums<T>::Tiles sums;
  QueryRing::Storage ring;
  uint64_t exchange;
};

// What a step's queries and their outputs' gradients are weighted by, in the keys' and the values'
// gradients.
struct Weights {
  Operand<kTileRows> of_keys, of_values;

  // It overwrites rather than multiplies, because products with padding may have overflowed.
  VSA_DEVICE void clear_padding(ValidQueries queries, int valid_keys) {
    if (queries.bytes == queries.kFull && valid_keys == kTileRows) return;
#pragma unroll
    for (int pair = 0; pair < kTileRows / 4; ++pair) {
      const int columns = queries.valid_from(2 * pair);
      const int bits = fragment_row(pair % 2) < valid_keys ? 16 * max(columns, 0) : 0;
      const uint32_t kept = __funnelshift_lc(~0u, 0, bits);  // the lowest, up to all
      of_keys[pair] &= kept;
      of_values[pair] &= kept;
    }
  }
};

template <class T, class Keys>
VSA_DEVICE Weights weigh_step(const Engine<T, kDim>& engine, const Keys& k, uint32_t v,
                              const QueryRing::Step& step, const QuerySums<T>& sums) {
  Accumulator<kTileRows> scores, gradients;
  const PerColumn shifts(step.stats, &QueryStats::shifts);
  engine.dot_rows(scores, k, step.queries);
  engine.dot_rows(gradients, v, step.grad_out);
  engine.template wait<1>(scores);
#pragma unroll
  for (int i = 0; i < kTileRows / 2; ++i) {
    scores[i] = fmaf(scores[i], kScaleLog2<kDim>, -shifts.of_element(i));
  }
  const PerColumn dots(step.stats, &QueryStats::dots);
#pragma unroll
  for (float& score : scores) score = fast_exp2(score);
  pin(scores);
  sums.await_partner();  // here, its branch keeps the assembler from waiting before the exp

  engine.template wait<0>(gradients);
  to_score_gradients(gradients, scores, dots, Headroom<T>());
  Weights weights;
  to_weights<T>(weights.of_keys, gradients);
  to_weights<T>(weights.of_values, scores);
  return weights;
}

template <class T>
VSA_DEVICE void run_member(const Backward& args, const OnePass& scratch, const SumMaps& maps,
                           GradientStorage<T>& shared, QueryRing& ring, const Head& head, int tile,
                           int member) {
  const OwnTile own(head, args.keys, min(tile, args.keys.tiles - 1));
  const Engine<T, kDim> engine(own);
  const int valid_keys = warp_uniform(own.valid);
  const typename Engine<T, kDim>::MirroredTile k(shared.keys[member], args.k, own);
  const typename Engine<T, kDim>::SharedTile v(shared.values[member], args.v, own);
  QuerySums<T> sums(shared.sums, shared_address(&shared.exchange), shared_address(shared.keys),
                    member, maps, head_scale(scratch, head.flat));
  sums.tell_partner();
  sums.await_partner();
  Accumulator<kDim> grad_k = {}, grad_v = {};
  pin(grad_k);
  pin(grad_v);

  for (QueryRing::Label next = ring.first_label(sums.chunk());; ring.release()) {
    const QueryRing::Label label = {uint32_t(warp_uniform(next.word)), next.row};
    const QueryRing::Step step = ring.step();
    typename QuerySums<T>::Part part;
    float2 inverse_norms;
    if (label.members() >> member & 1) {
      Weights weights = weigh_step(engine, k.operand, v.operand, step, sums);
      weights.clear_padding(label.valid(), valid_keys);
      sums.share(weights.of_keys);
      sums.start(part);
      engine.add_weighted_rows(grad_v, weights.of_values, step.grad_out);
      engine.add_weighted_rows(grad_k, weights.of_keys, step.queries);
      inverse_norms = step.stats[sums.chunk()].inverse_norms_of_thread();
      next = ring.next_label(sums.chunk());
      engine.template wait<2>(part);
      sums.tell_partner();
      sums.add(part);
      engine.template wait<0>(grad_v, grad_k);
    } else {
      sums.await_partner();
      sums.start(part);
      engine.template wait<0>(part);
      sums.tell_partner();
      sums.add(part);
      if (label.members() == kNobody) break;
      inverse_norms = step.stats[sums.chunk()].inverse_norms_of_thread();
      next = ring.next_label(sums.chunk());
    }
    sums.follow(label.members(), label.row, inverse_norms);
  }

  // Integers hide what is not finite, such as the overflow of a score's gradient in fp16.
  if (is_spoilt(grad_k, own)) atomicOr(scratch.left_over + head.flat, 1);
  if (tile < args.keys.tiles) {
    store_gradient<T, kDim>(args.grad_k, false, args.keys, own, grad_k, kScale<kDim>,
                            args.pooled_grad_k);
    store_gradient<T, kDim>(args.grad_v, false, args.keys, own, grad_v, 1.f, args.pooled_grad_v);
  }
  wait_for_boxes();
}

template <class T>
__global__ void __launch_bounds__(team::kTeamThreads, 1)
    team_gradient_kernel(const __grid_constant__ Backward args, const OnePass scratch,
                         int flat_head, const __grid_constant__ SumMaps maps,
                         const __grid_constant__ TensorMap queries,
                         const __grid_constant__ TensorMap grad_out) {
  if (head_scale(scratch, flat_head) == 0.f) return;
  const Head head(flat_head, args.shape.heads);
  const Pairing pairing = Pairing::of(args, scratch, head);
  const int pair = blockIdx.x;

  auto& shared = dynamic_storage<GradientStorage<T>>();
  if (threadIdx.x == 0) init_barrier(shared_address(&shared.exchange), kMembers * kWarps);
  QueryRing ring(shared.stages, shared.ring);
  const int member = team::role();
  if (member == team::kLoader) {
    Budget::give_up();
    const int next_head = flat_head + kLanes;
    if (warp_index() == 0) {
      ring.load(args, head, {args, head, pairing, pair}, queries, grad_out);
    } else if (next_head < spare_head(args) && !scratch.skipped[next_head]) {
      constexpr int kRows = kMembers * kTileRows;
      survey<T>(args, scratch, next_head, pair * kRows, (pair + 1) * kRows, warp_index() - 1,
                kWarps - 1);
    }
  } else {
    Budget::claim();
    const int tile = warp_uniform(pairing.tile(pair, member));
    run_member(args, scratch, maps, shared, ring, head, tile, member);
  }
}

}  // namespace vsa::wgmma::one_pass
