// The forward pass in 8 bits: INT8 for the scores and FP8 for the values, 128 keys a step.
#include "device/grid.cuh"
#include "wgmma/eight_bit/epilogue.cuh"
#include "wgmma/engine.cuh"

namespace vsa::wgmma {
namespace eight_bit {
namespace {

constexpr int kResidentBlocks = 3;
constexpr int kDepth = 32;  // of one product

struct Storage {
  Ring::Storage ring;
  QueryStorage queries;
  List::Storage list;
};

VSA_DEVICE void start_scores(int (&products)[List::kColumns / 2], uint32_t queries, uint32_t keys) {
  const Descriptor a(queries, kCoreBytes, 8 * kDim, Swizzle::none);
  const Descriptor b(keys, kCoreBytes, 8 * kDim, Swizzle::none);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < kDim / kDepth; ++slice) {
    multiply(products, a.at(2 * slice * kCoreBytes), b.at(2 * slice * kCoreBytes), slice > 0);
  }
  commit_products();
}

VSA_DEVICE void start_sums(StepSums& sums, Weights& weights, uint32_t values) {
  const Descriptor b(values, kValueChunkBytes, kCoreBytes, Swizzle::none);
  pin(weights);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < List::kColumns / kDepth; ++slice) {
    multiply(sums, weights + 4 * slice, b.at(2 * slice * kValueChunkBytes), slice > 0);
  }
  commit_products();
}

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    forward_8bit_kernel(const __grid_constant__ Forward args,
                        const __grid_constant__ Quantised copy) {
  auto& shared = Engine<T, kDim>::template shared_storage<Storage>();
  const OwnTile own(args.shape, args.queries, {args.queries.tiles, false});
  const Queries<T> queries(args.q, own);
  List list(shared.list, args.selection, args.queries, own, false);
  Ring ring(shared.ring, list, copy, int64_t{own.head.flat} * args.keys.tiles * kTileRows);
  float query_scales[2];
  queries.quantise(shared.queries, copy.key_centres + own.head.flat * kDim, query_scales);
  Totals totals;

  while (list.next(args.keys)) {
    ring.start();
    ring.await_keys();
    for (int step = 0;;) {
      int products[List::kColumns / 2];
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
      totals.add(sums, factors);
      if (is_last) break;
    }
  }

  store_output<T>(args, own, totals, copy.value_limits + own.head.flat * kDim);
  store_lse(args, own, totals, shared.queries);
}

}  // namespace
}  // namespace eight_bit

void forward_8bit(const Forward& args, const Quantised& copy, cudaStream_t stream) {
  with_element(args.shape, [&](auto element) {
    const auto kernel = eight_bit::forward_8bit_kernel<typename decltype(element)::type>;
    constexpr int kBytes = sizeof(eight_bit::Storage);
    kernels::check_cuda(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes),
        "reserving shared memory for a vsa_kernel kernel");
    const int64_t thread_blocks = int64_t{args.shape.batch} * args.shape.heads * args.queries.tiles;
    launch(kernel, {thread_blocks, kBytes}, stream, args, copy);
  });
}

}  // namespace vsa::wgmma
