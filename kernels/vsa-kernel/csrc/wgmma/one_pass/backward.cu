// The backward pass in one kernel, for heads whose neighbouring keys are selected by the same
// queries. Other heads, and those whose numbers do not suit fixed point, are marked as left over.
//
// A few heads go at a time, so that their sums take little memory. Two streams take turns, and
// each fills the multiprocessors that the other's last teams leave idle.
#include <map>

#include "wgmma/one_pass/finish.cuh"
#include "wgmma/one_pass/gradients.cuh"
#include "wgmma/one_pass/survey.cuh"

namespace vsa::wgmma {
namespace one_pass {
namespace {

// One for each stream that calls, so that streams stay independent, in a graph's capture too.
cudaStream_t stream_beside(cudaStream_t stream) {
  thread_local std::map<std::pair<int, cudaStream_t>, cudaStream_t> streams;
  cudaStream_t& beside = streams[{current_device(), stream}];
  if (!beside) {
    kernels::check_cuda(cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking),
                        "creating a stream");
  }
  return beside;
}

void order_streams(cudaStream_t first, cudaStream_t second) {
  cudaEvent_t event;
  kernels::check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  kernels::check_cuda(cudaEventRecord(event, first), "recording an event");
  kernels::check_cuda(cudaStreamWaitEvent(second, event), "waiting for an event");
  kernels::check_cuda(cudaEventDestroy(event), "freeing an event");
}

template <class T>
void run(const Backward& args, const OnePass& scratch, cudaStream_t stream) {
  const int heads = args.shape.batch * args.shape.heads;
  const int64_t rows_in_lane = int64_t{scratch.heads_at_once} * args.queries.tiles * kTileRows;
  const TensorMap queries = map_tensor<kDim>(args.q, args.shape, args.queries);
  const TensorMap grad_out = map_tensor<kDim>(args.grad_out, args.shape, args.queries);
  const cudaStream_t lanes[] = {stream, stream_beside(stream)};

  launch(choose_heads_kernel, {heads}, stream, args, scratch);
  launch(survey_kernel<T>, {int64_t{heads} * (args.queries.tiles + args.keys.tiles)}, stream, args,
         scratch);
  order_streams(lanes[0], lanes[1]);
  for (int first = 0, lane = 0; first < heads; first += scratch.heads_at_once, lane ^= 1) {
    const int64_t count = std::min(scratch.heads_at_once, heads - first);
    const Batch batch = {scratch, first, scratch.sums + lane * rows_in_lane * kDim};
    launch(team_gradient_kernel<T>, team::grid_of<GradientStorage<T>>(count * pairs_in_head(args)),
           lanes[lane], args, batch, queries, grad_out);
    launch(finish_kernel<T>, {count * args.queries.tiles}, lanes[lane], args, batch);
  }
  order_streams(lanes[1], lanes[0]);
}

}  // namespace
}  // namespace one_pass

void backward_in_one_pass(const Backward& args, const OnePass& scratch, cudaStream_t stream) {
  with_element(args.shape, [&](auto element) {
    one_pass::run<typename decltype(element)::type>(args, scratch, stream);
  });
}

}  // namespace vsa::wgmma
