// Backward, first kernel: a thread block keeps a tile of queries and their output gradients in
// registers, streams values and keys, and writes grad_q and the row statistics.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
struct QueryGradientStorage {
  using Ring = Pipeline<Engine, Engine::kQueryGradient.slots>;
  typename Ring::Tiles tiles;
  typename Ring::Barriers barriers;
  ChunkList::Storage list;
};

// Computes the statistics of this thread's rows, and leaves them for the second kernel.
template <class T, int kDim>
VSA_DEVICE void share_row_stats(float2 (&stats)[2], const Backward& args, const OwnTile& own,
                                const Operand<kDim>& grad_out) {
  Operand<kDim> out;
  load_operand<kDim>(out, args.fine, own);
  float dots[2] = {};
#pragma unroll
  for (int pair = 0; pair < kDim / 4; ++pair) {
    const float2 a = unpack<T>(out[pair]), b = unpack<T>(grad_out[pair]);
    dots[pair % 2] = fmaf(a.x, b.x, fmaf(a.y, b.y, dots[pair % 2]));
  }
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const int64_t row = own.flat_row(args.queries, which);
    stats[which] = make_row_stats(args.lse[row], row_sum(dots[which]));
    if (lane_index() % 4 == 0) args.row_stats[row] = stats[which];
  }
}

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kQueryGradient.resident_blocks)
    query_gradient_kernel(const __grid_constant__ Backward args,
                          const __grid_constant__ typename Engine::Copier::Source values,
                          const __grid_constant__ typename Engine::Copier::Source keys) {
  using T = typename Engine::Element;
  using Storage = QueryGradientStorage<Engine>;
  constexpr int kDim = Engine::kDim;

  Storage& shared = shared_storage<Storage>();
  const OwnTile own(args.shape, args.queries);
  const Engine engine(own);
  ChunkList list(shared.list, args.selection, args.queries, own);
  typename Storage::Ring ring(shared.tiles, shared.barriers, list, own.head, values, keys);

  Operand<kDim> q, grad_out;
  load_operand<kDim>(q, args.q, own);
  load_operand<kDim>(grad_out, args.grad_out, own);
  float2 stats[2];
  share_row_stats<T, kDim>(stats, args, own, grad_out);
  Accumulator<kDim> grad_q = {};

  for (int window = 0; own.valid > 0 && window < args.keys.tiles; window += kWindowTiles) {
    list.build(args.keys, window);
    ring.start();
    for (int step = 0; step < list.steps(); ++step) {
      Scores scores, gradients;
      engine.dot_rows(gradients, grad_out, ring.template acquire<0>());
      const uint32_t key_tile = ring.template acquire<1>();
      engine.dot_rows(scores, q, key_tile);
      const bool has_padding = list.has_padding(step);
      engine.template wait<1>(gradients);
      ring.template release<kFirst>(step);
      engine.template wait<0>(scores);

#pragma unroll
      for (int i = 0; i < kTileRows / 2; ++i) {
        softmax_backward<kDim>(scores[i], gradients[i], stats[i / 2 % 2]);
      }
      if (has_padding) fill_padding(gradients, list.mask(step), 0.f);
      Weights weights;
      to_weights<T>(weights, gradients);

      engine.add_weighted_rows(grad_q, weights, key_tile);
      engine.template wait<0>(grad_q);
      ring.template release<kSecond>(step);
    }
  }

  store_gradient<T, kDim>(args.grad_q, args.queries, own, grad_q, kScale<kDim>, args.pooled_grad_q);
}

}  // namespace vsa
