// The forward pass in 8 bits: INT8 for the scores and FP8 for the values, 128 keys a step.
#include "device/grid.cuh"
#include "wgmma/eight_bit/epilogue.cuh"
#include "wgmma/eight_bit/loud_values.cuh"
#include "wgmma/eight_bit/products.cuh"
#include "wgmma/engine.cuh"
#include "wgmma/team/launch.h"

namespace vsa::wgmma {
namespace eight_bit {
namespace {

constexpr int kResidentBlocks = 3;

struct Storage {
  Ring::Storage ring;
  QueryStorage queries;
  List::Storage list;
};

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks) __cluster_dims__(2)
    forward_8bit_kernel(const __grid_constant__ Forward args,
                        const __grid_constant__ Quantised copy) {
  const GridOrder order = {args.queries.tiles, true};
  if (order.is_spare()) return;
  auto& shared = Engine<T, kDim>::template shared_storage<Storage>();
  const OwnTile own(args.shape, args.queries, order);
  own.prefetch(args.q);
  own.prefetch(args.gate);
  List list(shared.list, args.selection, args.queries, own, order.partner());
  // Opaque, or every copy would multiply it out again.
  const unsigned earlier_tiles = warp_uniform(own.head.flat * args.keys.tiles);
  Ring ring(shared.ring, list, copy, int64_t{earlier_tiles} * kTileRows);
  float query_scales[2];
  Totals totals;

#pragma unroll 1
  for (bool is_first = true;; is_first = false) {
    const bool has_list = list.next(args.keys);
    if (has_list) ring.start();
    // The queries are quantised while the first keys arrive.
    if (is_first) {
      Queries<T>(args.q, own).quantise(shared.queries, copy.scales[own.head.flat], query_scales);
      __syncthreads();
    }
    if (!has_list) break;
    ring.await_keys();
    for (int step = 0;;) {
      Products products;
      start_scores(products, shared_address(shared.queries.bytes), ring.keys());
      float key_scales[kStepChunks];
      ring.refill(step, key_scales);
      wait_for_products<0>();
      pin(products);

      Scores scores;
      float top[2];
      Weights weights;
#pragma unroll
      for (int i = 0; i < List::kColumns / 2; ++i) scores[i] = products[i];
      if (list.has_padding(step)) list.mask(scores, step, -INFINITY);
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        top[row] = weigh_row(weights, scores, row, key_scales, query_scales[row]);
      }

      StepSums sums;
      ring.await_values();
      start_sums(sums, weights, ring.values());
      ring.advance();
      const bool is_last = ++step == list.steps();
      if (!is_last) ring.await_keys();
      float factors[2];
      totals.weigh(top, factors);
      wait_for_products<0>();
      pin(sums);
      ring.release_before(step);
      totals.add(sums, factors);
      if (is_last) break;
    }
  }

  store_output<T>(args, own, totals, copy.scales[own.head.flat].value_limits);
  store_lse(args, own, totals, shared.queries);
}

}  // namespace
}  // namespace eight_bit

void forward_8bit(const Forward& args, const Quantised& copy, cudaStream_t stream) {
  const GridOrder order = {args.queries.tiles, true};
  const int64_t heads = int64_t{args.shape.batch} * args.shape.heads;
  with_element(args.shape, [&](auto element) {
    using T = typename decltype(element)::type;
    if (team::takes(args)) {
      team::forward_8bit(args, copy, stream);
    } else {
      launch(eight_bit::forward_8bit_kernel<T>,
             {heads * order.per_head(), sizeof(eight_bit::Storage)}, stream, args, copy);
    }
    // Most calls have no loud token, so no more thread blocks look than would keep the GPU busy.
    const int64_t enough = 8 * kernels::device_limits(current_device()).multiprocessors;
    const int per_head = std::min<int64_t>(order.tiles, enough / std::max<int64_t>(heads, 1) + 1);
    launch(eight_bit::loud_values_kernel<T>, {heads * per_head}, stream, args, copy, per_head);
  });
}

}  // namespace vsa::wgmma
