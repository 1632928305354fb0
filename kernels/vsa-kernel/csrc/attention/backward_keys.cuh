// Backward, second kernel: a thread block keeps a tile of keys and values, streams the queries
// that selected it and their output gradients, and writes grad_k and grad_v. Scores are
// transposed here: rows are keys and columns are queries.
//
// Recomputing the scores costs two products in seven. In return no gradient is summed across
// thread blocks: there are no atomics, and results are the same on every run.
#pragma once

#include "attention/active_queries.cuh"
#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
using KeyGradientRing = typename Engine::template Ring<Engine::kKeyGradient, Cargo::with_stats>;

// Gives keys that are padding probabilities of zero, which cost the tensor cores less power.
struct Silence {
  ChunkStats chunks[kWarps];

  VSA_DEVICE void prepare() {
    if (lane_index() < kChunkRows) chunks[threadIdx.x / kWarpSize].shifts[lane_index()] = INFINITY;
  }
};

template <class Engine>
struct KeyGradientStorage {
  typename KeyGradientRing<Engine>::Storage ring;
  typename Engine::KeptKeys::Storage keys;
  typename Engine::KeptValues::Storage values;
  typename KeyGradientRing<Engine>::List::Storage list;
  Silence silence;
};

// One of the statistics, for the queries in this thread's columns.
template <int kColumns>
struct PerColumn {
  float values[kColumns / 4];

  VSA_DEVICE PerColumn(const ChunkStats* chunks, ChunkStats::Numbers ChunkStats::* which) {
#pragma unroll
    for (int group = 0; group < kColumns / 8; ++group) {
      const float* numbers = chunks[group / 2].*which;
      const float2 pair = *reinterpret_cast<const float2*>(numbers + fragment_column(group % 2));
      values[2 * group] = pair.x;
      values[2 * group + 1] = pair.y;
    }
  }

  VSA_DEVICE float of_element(int i) const { return values[i / 4 * 2 + i % 2]; }
};

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kKeyGradient.resident_blocks)
    key_gradient_kernel(const __grid_constant__ Backward args,
                        const __grid_constant__ typename Engine::Source queries,
                        const __grid_constant__ typename Engine::Source grad_out) {
  using T = typename Engine::Element;
  using Ring = KeyGradientRing<Engine>;
  constexpr int kDim = Engine::kDim;
  constexpr int kColumns = Ring::List::kColumns;
  static_assert(!Engine::kKeyGradient.paired, "a thread block may start again alone");
  static_assert(Engine::kKeyGradient.refills_on_release, "products run on into the next step");

  const GridOrder order = {args.keys.tiles};
  auto& shared = Engine::template shared_storage<KeyGradientStorage<Engine>>();
  const OwnTile own(args.shape, args.keys, order);
  if (args.only_heads && !args.only_heads[own.head.flat]) return;
  const Engine engine(own);
  typename Ring::List list(shared.list, args.transposed, args.keys, own);
  const ChunkStats* head_stats = reinterpret_cast<const ChunkStats*>(args.row_stats) +
                                 int64_t{own.head.flat} * args.queries.tiles * kWarps;
  Ring ring(shared.ring, list, own.head, queries, grad_out, head_stats);

  const typename Engine::KeptKeys k(shared.keys, args.k, own);
  const typename Engine::KeptValues v(shared.values, args.v, own);
  const bool some_are_large = __any_sync(kAllLanes, args.has_large_rows[own.head.flat]);
  // Where warps multiply on their own, one that holds only padding does not multiply at all.
  const bool is_silent = Engine::kIsAsynchronous && !own.has_row(0);
  if constexpr (Engine::kIsAsynchronous) shared.silence.prepare();
  Accumulator<kDim> grad_k = {}, grad_v = {};
  Headroom<T> headroom;
  const Tiling active = active_queries(args, own.head);
  const int start = sweep_start<Engine>(order, active, args.blocks_at_once);

  for (;;) {
    while (list.next(active, start)) {
      ring.start();
      if (engine.only_copies(ring)) continue;
      for (int step = 0; step < list.steps(); ++step) {
        const Stage stage = ring.acquire();
        Accumulator<kColumns> scores, gradients;
        engine.dot_rows(scores, k.operand, stage.first);
        engine.dot_rows(gradients, v.operand, stage.second);
        engine.template wait<2>();  // for the last step's products
        ring.release();

        const PerColumn<kColumns> shifts(is_silent ? shared.silence.chunks : stage.stats,
                                         &ChunkStats::shifts);
        to_probabilities(engine, scores, gradients, shifts, some_are_large, list, ring, step);
        const PerColumn<kColumns> dots(stage.stats, &ChunkStats::dots);
        Operand<kColumns> key_weights, value_weights;
        to_weights<T>(value_weights, scores);
        engine.add_weighted_rows(grad_v, value_weights, stage.second);

        engine.template wait<1>(gradients);
        to_score_gradients(gradients, scores, dots, headroom);
        to_weights<T>(key_weights, gradients);
        engine.add_weighted_rows(grad_k, key_weights, stage.first);
      }
      engine.template wait<0>(grad_v, grad_k);
    }
    if (!headroom.grows(grad_k, own)) break;
    clear(grad_k);
    clear(grad_v);
    list.rewind();
  }

  store_gradient<T, kDim>(args.grad_k, args.writes_fp32, args.keys, own, grad_k,
                          kScale<kDim> * headroom.factor(), args.pooled_grad_k);
  store_gradient<T, kDim>(args.grad_v, args.writes_fp32, args.keys, own, grad_v, 1.f,
                          args.pooled_grad_v);
}

}  // namespace vsa
