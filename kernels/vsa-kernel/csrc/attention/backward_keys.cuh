// Backward, second kernel: a thread block keeps a tile of keys and values, streams the output
// gradients and queries that selected it, and writes grad_k and grad_v. Scores are transposed
// here: rows are keys and columns are queries.
//
// Recomputing the scores costs two products in seven. In return no gradient is summed across
// thread blocks: there are no atomics, and results are the same on every run.
#pragma once

#include "attention/epilogue.cuh"
#include "attention/pipeline.cuh"
#include "attention/softmax.cuh"

namespace vsa {

template <class Engine>
struct KeyGradientStorage {
  using Ring = Pipeline<Engine, Engine::kKeyGradient.slots>;
  typename Ring::Tiles tiles;
  char keys[TileLayout<Engine::kDim>::kBytes];
  char values[TileLayout<Engine::kDim>::kBytes];
  float4 column_stats[kTileRows / 2];  // of two adjacent queries each
  typename Ring::Barriers barriers;
  ChunkList::Storage list;
};

// Brings the statistics of a step's 64 queries to shared memory, one float a thread.
class ColumnStats {
  static_assert(2 * kChunkRows == kWarpSize);

 public:
  VSA_DEVICE ColumnStats(float4* shared, const Backward& args, const Head& head)
      : shared_(shared),
        source_(args.row_stats + int64_t{head.flat} * args.queries.tiles * kTileRows) {}

  VSA_DEVICE float fetch(const ChunkList& list, int step) const {
    const int row = list.chunk_row(step, threadIdx.x / kWarpSize);
    return __ldg(reinterpret_cast<const float*>(source_ + row) + lane_index());
  }

  VSA_DEVICE void publish(float fetched) const {
    reinterpret_cast<float*>(shared_)[threadIdx.x] = fetched;
  }

  template <int kDim>
  VSA_DEVICE void softmax_backward(Scores& scores, Scores& gradients) const {
#pragma unroll
    for (int group = 0; group < kTileRows / 8; ++group) {
      const float4 two = shared_[fragment_column(group) / 2];
#pragma unroll
      for (int i = 4 * group; i < 4 * group + 4; i += 2) {
        vsa::softmax_backward<kDim>(scores[i], gradients[i], {two.x, two.y});
        vsa::softmax_backward<kDim>(scores[i + 1], gradients[i + 1], {two.z, two.w});
      }
    }
  }

 private:
  float4* shared_;
  const float2* source_;
};

template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kKeyGradient.resident_blocks)
    key_gradient_kernel(const __grid_constant__ Backward args,
                        const __grid_constant__ typename Engine::Copier::Source grad_out,
                        const __grid_constant__ typename Engine::Copier::Source queries) {
  using T = typename Engine::Element;
  using Storage = KeyGradientStorage<Engine>;
  constexpr int kDim = Engine::kDim;

  Storage& shared = shared_storage<Storage>();
  const OwnTile own(args.shape, args.keys);
  const Engine engine(own);
  ChunkList list(shared.list, args.transposed, args.keys, own);
  typename Storage::Ring ring(shared.tiles, shared.barriers, list, own.head, grad_out, queries);
  const ColumnStats stats(shared.column_stats, args, own.head);

  // The two accumulators leave no registers for these.
  load_shared_tile<kDim>(shared.keys, args.k, own);
  load_shared_tile<kDim>(shared.values, args.v, own);
  engine.publish_shared_stores();
  Accumulator<kDim> grad_k = {}, grad_v = {};

  for (int window = 0; own.valid > 0 && window < args.queries.tiles; window += kWindowTiles) {
    list.build(args.queries, window);
    if (list.steps() == 0) continue;
    ring.start();
    stats.publish(stats.fetch(list, 0));
    __syncthreads();
    for (int step = 0; step < list.steps(); ++step) {
      Scores scores, gradients;
      const uint32_t grad_out_tile = ring.template acquire<0>();
      engine.dot_rows(gradients, shared_address(shared.values), grad_out_tile);
      const uint32_t query_tile = ring.template acquire<1>();
      engine.dot_rows(scores, shared_address(shared.keys), query_tile);
      const float next_stats = stats.fetch(list, step + 1);
      const bool has_padding = list.has_padding(step);
      engine.template wait<0>(gradients, scores);

      stats.softmax_backward<kDim>(scores, gradients);
      if (has_padding) {
        const ColumnMask mask = list.mask(step);
        fill_padding(scores, mask, 0.f);
        fill_padding(gradients, mask, 0.f);
      }
      Weights value_weights, key_weights;
      to_weights<T>(value_weights, scores);
      to_weights<T>(key_weights, gradients);

      engine.add_weighted_rows(grad_v, value_weights, grad_out_tile);
      engine.add_weighted_rows(grad_k, key_weights, query_tile);
      engine.template wait<1>(grad_v);
      ring.template release<kFirst>(step);
      stats.publish(next_stats);  // the barriers of the two releases order this with its readers
      engine.template wait<0>(grad_k);
      ring.template release<kSecond>(step);
    }
  }

  store_gradient<T, kDim>(args.grad_k, args.keys, own, grad_k, kScale<kDim>, args.pooled_grad_k);
  store_gradient<T, kDim>(args.grad_v, args.keys, own, grad_v, 1.f, args.pooled_grad_v);
}

}  // namespace vsa
