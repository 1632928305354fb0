// Backward, first kernel: a thread block keeps a tile of queries and their output gradients in
// registers, streams keys and values, and writes grad_q and the row statistics.
#pragma once

#include "attention/active_queries.cuh"
#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
using QueryGradientRing = typename Engine::template Ring<Engine::kQueryGradient, Cargo::plain>;

template <class Engine>
struct QueryGradientStorage {
  typename QueryGradientRing<Engine>::Storage ring;
  typename QueryGradientRing<Engine>::List::Storage list;
};

// A number for each of this thread's two rows.
struct PerRow {
  float values[2];

  VSA_DEVICE float of_element(int i) const { return values[i / 2 % 2]; }
};

// The statistics of the queries in this thread's two rows.
template <class T, int kDim>
struct RowStats {
  PerRow shifts, dots = {};

  VSA_DEVICE RowStats(const Backward& args, const OwnTile& own, const Operand<kDim>& out,
                      const Operand<kDim>& grad_out) {
#pragma unroll
    for (int pair = 0; pair < kDim / 4; ++pair) {
      const float2 a = unpack<T>(out[pair]), b = unpack<T>(grad_out[pair]);
      dots.values[pair % 2] = fmaf(a.x, b.x, fmaf(a.y, b.y, dots.values[pair % 2]));
    }
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      shifts.values[which] = backward_shift<kDim>(args.lse[own.flat_row(args.queries, which)]);
      dots.values[which] = row_sum(dots.values[which]);
    }
  }

  VSA_DEVICE void leave_for_second_kernel(const Backward& args, const OwnTile& own) const {
    if (lane_index() % 4) return;
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int64_t row = own.flat_row(args.queries, which);
      ChunkStats& chunk = reinterpret_cast<ChunkStats*>(args.row_stats)[row / kChunkRows];
      chunk.shifts[row % kChunkRows] = shifts.values[which];
      chunk.dots[row % kChunkRows] = dots.values[which];
    }
  }

  VSA_DEVICE bool has_large() const {
    const auto counts = [](float shift) { return is_large(shift) && shift != INFINITY; };
    return counts(shifts.values[0]) || counts(shifts.values[1]);
  }
};

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kQueryGradient.resident_blocks)
    query_gradient_kernel(const __grid_constant__ Backward args,
                          const __grid_constant__ typename Engine::Source keys,
                          const __grid_constant__ typename Engine::Source values) {
  using T = typename Engine::Element;
  using Ring = QueryGradientRing<Engine>;
  constexpr int kDim = Engine::kDim;
  constexpr int kColumns = Ring::List::kColumns;
  static_assert(!Engine::kQueryGradient.paired, "a thread block may start again alone");

  const GridOrder order = {args.queries.tiles};
  auto& shared = Engine::template shared_storage<QueryGradientStorage<Engine>>();
  const OwnTile own(args.shape, args.queries, order);
  if (args.only_heads && !args.only_heads[own.head.flat]) return;
  const Engine engine(own);
  typename Ring::List list(shared.list, args.selection, args.queries, own);
  Ring ring(shared.ring, list, own.head, keys, values);

  Operand<kDim> q, grad_out, out;
  load_operand<kDim>(q, args.q, own);
  load_operand<kDim>(grad_out, args.grad_out, own);
  load_operand<kDim>(out, args.fine, own);
  const RowStats<T, kDim> stats(args, own, out, grad_out);
  stats.leave_for_second_kernel(args, own);
  note_active_queries<kDim>(args, own, grad_out);
  const bool some_are_large = __any_sync(kAllLanes, stats.has_large());
  if (some_are_large && lane_index() == 0) atomicOr(args.has_large_rows + own.head.flat, 1);
  Accumulator<kDim> grad_q = {};
  Headroom<T> headroom;
  const int start = sweep_start<Engine>(order, args.keys, args.blocks_at_once);

  for (;;) {
    while (list.next(args.keys, start)) {
      ring.start();
      if (engine.only_copies(ring)) continue;
      for (int step = 0; step < list.steps(); ++step) {
        const Stage stage = ring.acquire();
        Accumulator<kColumns> scores, gradients;
        engine.dot_rows(scores, q, stage.first);
        engine.dot_rows(gradients, grad_out, stage.second);
        engine.template wait<2>();  // for the last step's product
        ring.release();

        to_probabilities(engine, scores, gradients, stats.shifts, some_are_large, list, ring, step);
        engine.template wait<0>(gradients);
        to_score_gradients(gradients, scores, stats.dots, headroom);
        Operand<kColumns> weights;
        to_weights<T>(weights, gradients);
        engine.add_weighted_rows(grad_q, weights, stage.first);
        if constexpr (!Engine::kQueryGradient.refills_on_release) engine.template wait<0>(grad_q);
      }
      engine.template wait<0>(grad_q);
    }
    if (!headroom.grows(grad_q, own)) break;
    clear(grad_q);
    list.rewind();
  }

  store_gradient<T, kDim>(args.grad_q, args.writes_fp32, args.queries, own, grad_q,
                          kScale<kDim> * headroom.factor(), args.pooled_grad_q);
}

}  // namespace vsa
