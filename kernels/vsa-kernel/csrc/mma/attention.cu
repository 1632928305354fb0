// The attention kernels for sm_80 and later.
#include "attention/passes.cuh"
#include "common/probe.cuh"
#include "mma/engine.cuh"

namespace vsa::mma {

void forward(const Forward& args, cudaStream_t stream) {
  with_element_and_dim(args.shape, [&](auto element, auto dim) {
    using Chosen = Engine<typename decltype(element)::type, decltype(dim)::value>;
    launch_forward<Chosen>(forward_kernel<Chosen>, args, stream);
  });
}

void backward(const Backward& args, cudaStream_t stream) { launch_backward<Engine>(args, stream); }

using ProbedEngine = Engine<__nv_bfloat16, 128>;

}  // namespace vsa::mma

KERNEL_GROUP_PROBE(vsa::forward_kernel<vsa::mma::ProbedEngine>)
