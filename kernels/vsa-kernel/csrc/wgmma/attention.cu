// The attention kernels for sm_90a.
#include "attention/passes.cuh"
#include "common/probe.cuh"
#include "wgmma/engine.cuh"
#include "wgmma/match.h"
#include "wgmma/team/launch.h"

namespace vsa::wgmma {

// Given only at the launch, the cluster's size would be looked up at each of its barriers.
template <class Engine>
__global__ void __launch_bounds__(kThreads, Engine::kForward.resident_blocks) __cluster_dims__(2)
    paired_forward_kernel(const __grid_constant__ Forward args,
                          const __grid_constant__ TensorMap keys,
                          const __grid_constant__ TensorMap values) {
  attend<Engine>(args, keys, values);
}

void forward(const Forward& args, cudaStream_t stream) {
  if (team::takes(args)) return team::forward(args, stream);
  with_element_and_dim(args.shape, [&](auto element, auto dim) {
    using Chosen = Engine<typename decltype(element)::type, decltype(dim)::value>;
    if constexpr (Chosen::kForward.paired) {
      launch_forward<Chosen>(paired_forward_kernel<Chosen>, match_tiles(args, stream), stream);
    } else {
      launch_forward<Chosen>(forward_kernel<Chosen>, args, stream);
    }
  });
}

void backward(const Backward& args, cudaStream_t stream) { launch_backward<Engine>(args, stream); }

using ProbedEngine = Engine<__nv_bfloat16, 64>;

}  // namespace vsa::wgmma

KERNEL_GROUP_PROBE(vsa::forward_kernel<vsa::wgmma::ProbedEngine>)
