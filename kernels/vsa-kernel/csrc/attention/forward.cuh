// Forward: a thread block keeps a tile of queries in registers and streams keys and values.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
struct ForwardStorage {
  using Ring = Pipeline<Engine, Engine::kForward.slots>;
  typename Ring::Tiles tiles;
  typename Ring::Barriers barriers;
  ChunkList::Storage list;
};

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kForward.resident_blocks)
    forward_kernel(const __grid_constant__ Forward args,
                   const __grid_constant__ typename Engine::Copier::Source keys,
                   const __grid_constant__ typename Engine::Copier::Source values) {
  using T = typename Engine::Element;
  using Storage = ForwardStorage<Engine>;
  constexpr int kDim = Engine::kDim;

  Storage& shared = shared_storage<Storage>();
  const OwnTile own(args.shape, args.queries);
  const Engine engine(own);
  ChunkList list(shared.list, args.selection, args.queries, own);
  typename Storage::Ring ring(shared.tiles, shared.barriers, list, own.head, keys, values);

  Operand<kDim> q;
  load_operand<kDim>(q, args.q, own);
  Accumulator<kDim> out = {};
  OnlineSoftmax<T, kDim> softmax;

  for (int window = 0; own.valid > 0 && window < args.keys.tiles; window += kWindowTiles) {
    list.build(args.keys, window);
    ring.start();
    for (int step = 0; step < list.steps(); ++step) {
      Scores scores;
      engine.dot_rows(scores, q, ring.template acquire<0>());
      const bool has_padding = list.has_padding(step);
      engine.template wait<0>(scores);
      ring.template release<kFirst>(step);

      if (has_padding) fill_padding(scores, list.mask(step), -INFINITY);
      Weights weights;
      softmax.step(scores, weights, out);

      engine.add_weighted_rows(out, weights, ring.template acquire<0>());
      engine.template wait<0>(out);
      ring.template release<kSecond>(step);
    }
  }

  float normalisers[2];
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const auto totals = softmax.finish(which);
    normalisers[which] = totals.normaliser;
    if (lane_index() % 4 == 0) {
      args.lse[own.flat_row(args.queries, which)] = own.has_row(which) ? totals.lse : -INFINITY;
    }
  }
  store_rows<T, kDim>(args.out, own, out, normalisers, {args.coarse, 1.f, args.gate});
  if (args.fine.data) store_rows<T, kDim>(args.fine, own, out, normalisers, {});
}

}  // namespace vsa
