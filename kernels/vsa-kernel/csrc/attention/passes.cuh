// Launches the attention kernels with a kernel group's engine.
//
// An engine is what differs between the groups:
//   Ring, Source, describe                  bring chunks to shared memory: see pipeline.cuh
//   shared_storage, kDynamicSharedBytes     give a kernel its shared memory
//   KeptQueries, KeptKeys, KeptValues       hold a thread block's own tile, as `a` below
//   dot_rows(scores, a, b)                  scores = a b^T, with b in shared memory
//   add_weighted_rows(sums, w, b)           sums += w b
//   wait<n>(results...)                     completes all products but the last n
//   kIsAsynchronous                         whether products run on until they are waited for
//   kStaggersSweeps                         whether thread blocks use sweep_start
//   only_copies(ring)                       takes a warp through a list if it need not multiply
//   kForward, kQueryGradient, kKeyGradient  each kernel's Footprint
#pragma once

#include "attention/backward_keys.cuh"
#include "attention/backward_queries.cuh"
#include "attention/forward.cuh"
#include "device/grid.cuh"

namespace vsa {

template <class Engine, class Storage, class Kernel, class Args>
void launch_pass(Kernel kernel, Footprint footprint, Args args, const Tiling& kept,
                 const Tiling& streamed, const Rows& first, const Rows& second,
                 cudaStream_t stream) {
  constexpr int kDynamicBytes = Engine::template kDynamicSharedBytes<Storage>;
#ifdef VSA_SHARED_MEMORY_PERCENT  // to time a smaller GPU's occupancy on a larger one
  kernels::check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                           VSA_SHARED_MEMORY_PERCENT),
                      "limiting a multiprocessor's shared memory");
#endif
  const Shape& shape = args.shape;
  const GridOrder order = {kept.tiles, footprint.paired};
  args.blocks_at_once =
      footprint.resident_blocks * kernels::device_limits(current_device()).multiprocessors;
  const int64_t thread_blocks = int64_t{shape.batch} * shape.heads * order.per_head();
  launch(kernel, {thread_blocks, kDynamicBytes}, stream, args,
         Engine::describe(first, shape, streamed), Engine::describe(second, shape, streamed));
}

template <class Engine, class Kernel>
void launch_forward(Kernel kernel, const Forward& args, cudaStream_t stream) {
  launch_pass<Engine, ForwardStorage<Engine>>(kernel, Engine::kForward, args, args.queries,
                                              args.keys, args.k, args.v, stream);
}

template <template <class, int> class EngineFor>
void launch_backward(const Backward& args, cudaStream_t stream) {
  with_element_and_dim(args.shape, [&](auto element, auto dim) {
    using Engine = EngineFor<typename decltype(element)::type, decltype(dim)::value>;
    launch_pass<Engine, QueryGradientStorage<Engine>>(query_gradient_kernel<Engine>,
                                                      Engine::kQueryGradient, args, args.queries,
                                                      args.keys, args.k, args.v, stream);
    launch_pass<Engine, KeyGradientStorage<Engine>>(key_gradient_kernel<Engine>,
                                                    Engine::kKeyGradient, args, args.keys,
                                                    args.queries, args.q, args.grad_out, stream);
  });
}

}  // namespace vsa
