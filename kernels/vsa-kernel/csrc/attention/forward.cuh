// Forward: a thread block keeps a tile of queries in registers and streams keys and values.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
using ForwardRing = typename Engine::template Ring<Engine::kForward, Cargo::lagging_values>;

template <class Engine>
struct ForwardStorage {
  typename ForwardRing<Engine>::Storage ring;
  typename Engine::KeptQueries::Storage queries;
  typename ForwardRing<Engine>::List::Storage list;
};

// With kSparesTerm, an output that has nothing added takes the shorter code that serves `fine`. In
// the teams' kernel that costs uniform registers, and 3%.
template <bool kSparesTerm = false, class T, int kDim>
VSA_DEVICE void store_results(const Forward& args, const OwnTile& own, const Accumulator<kDim>& out,
                              const OnlineSoftmax<T, kDim>& softmax) {
  float normalisers[2];
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const auto totals = softmax.finish(which);
    normalisers[which] = totals.normaliser;
    if (lane_index() % 4 == 0) {
      args.lse[own.flat_row(args.queries, which)] = own.has_row(which) ? totals.lse : -INFINITY;
    }
  }
  const bool is_plain = kSparesTerm && !args.coarse.data && !args.fine.data;
  if (!is_plain)
    store_rows<T, kDim>(args.out, own, out, normalisers, {args.coarse, 1.f, args.gate});
  const Rows& plain = is_plain ? args.out : args.fine;
  if (plain.data) store_rows<T, kDim>(plain, own, out, normalisers, {});
}

template <class Engine>
VSA_DEVICE void attend(const Forward& args, const typename Engine::Source& keys,
                       const typename Engine::Source& values) {
  using T = typename Engine::Element;
  using Ring = ForwardRing<Engine>;
  constexpr int kDim = Engine::kDim;
  constexpr bool kPaired = Engine::kForward.paired;
  constexpr int kColumns = Ring::List::kColumns;

  const GridOrder order = {args.queries.tiles, kPaired, kPaired ? args.seats : nullptr};
  if (order.is_spare()) return;
  auto& shared = Engine::template shared_storage<ForwardStorage<Engine>>();
  const OwnTile own(args.shape, args.queries, order);
  if (args.only_heads && !args.only_heads[own.head.flat]) return;
  const Engine engine(own);
  typename Ring::List list(shared.list, args.selection, args.queries, own, order.partner());
  Ring ring(shared.ring, list, own.head, keys, values);

  const typename Engine::KeptQueries q(shared.queries, args.q, own);
  if constexpr (Engine::kIsAsynchronous && kDim == 128) own.prefetch(args.gate);
  Accumulator<kDim> out = {};
  OnlineSoftmax<T, kDim> softmax;
  const int start = sweep_start<Engine>(order, args.keys, args.blocks_at_once);

  while (list.next(args.keys, start)) {
    ring.start();
    if (engine.only_copies(ring)) continue;

    // A stage holds one step's values and the next step's keys. So the two products run back to
    // back, and no stage is held during the softmax.
    Accumulator<kColumns> scores;
    Stage stage = ring.acquire();
    engine.dot_rows(scores, q.operand, stage.first);
    for (int step = 0;;) {
      engine.template wait<0>(scores, out);
      ring.release();
      if (list.has_padding(step)) {
        list.mask(scores, step, -INFINITY);
        ring.zero_padding(step);
      }
      Operand<kColumns> weights;
      const bool has_arrived = ring.peek();
      softmax.step(scores, weights, out);

      stage = ring.acquire(has_arrived);
      engine.add_weighted_rows(out, weights, stage.second);
      if (++step == list.steps()) break;
      engine.dot_rows(scores, q.operand, stage.first);
      ring.finish_release();
    }
    engine.template wait<0>(out);
  }

  store_results<true>(args, own, out, softmax);
}

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kForward.resident_blocks)
    forward_kernel(const __grid_constant__ Forward args,
                   const __grid_constant__ typename Engine::Source keys,
                   const __grid_constant__ typename Engine::Source values) {
  attend<Engine>(args, keys, values);
}

}  // namespace vsa
