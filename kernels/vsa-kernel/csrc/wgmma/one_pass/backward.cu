// The backward pass in one kernel, for heads whose keys pair up into tiles that the same queries
// select. Other heads, and those whose numbers do not suit fixed point, go to the two kernels.
//
// A launch takes one head, so that its sums fit in borrowed memory. Two streams take turns, and
// each fills the multiprocessors that the other's last teams leave idle.
#include <map>

#include "wgmma/one_pass/choice.cuh"
#include "wgmma/one_pass/finish.cuh"
#include "wgmma/one_pass/gradients.cuh"
#include "wgmma/one_pass/survey.cuh"

namespace vsa::wgmma {
namespace one_pass {
namespace {

// Comes between two heads of a lane: it finishes one, and prepares the next. A thread block takes a
// tile of keys, and the same one of queries if there are so many.
template <class T>
__global__ void __launch_bounds__(kThreads)
    between_heads_kernel(const __grid_constant__ Backward args, const OnePass scratch,
                         const HeadSums done, const HeadSums next) {
  const auto is_tried = [&](int head) { return head >= 0 && !scratch.skipped[head]; };
  const int tile = blockIdx.x;
  const bool has_queries = tile < args.queries.tiles;
  if (is_tried(done.head) && has_queries) finish_tile<T>(args, scratch, done);
  if (!is_tried(next.head)) return;
  if (has_queries) next.clear(tile * kWarps + warp_index());
  const bool teams_have_surveyed = done.head >= 0 && head_scale(scratch, done.head) != 0.f;
  if (teams_have_surveyed) return;
  survey<T>(args, scratch, next.head, tile * kTileRows, (tile + 1) * kTileRows, warp_index(),
            kWarps);
}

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

Backward for_heads(Backward args, const int* heads) {
  args.only_heads = heads;
  return args;
}

template <class T>
void run(const Backward& args, const OnePass& scratch, cudaStream_t stream) {
  const int64_t trials = int64_t{spare_head(args)} * strides_to_try(args);
  launch_warps(try_strides_kernel, trials, stream, args, scratch);
  launch(choose_heads_kernel, {head_count(args)}, stream, args, scratch);
  const Backward skipped = for_heads(args, scratch.skipped);
  if (spare_goes_first(args)) backward(skipped, stream);

  const TensorMap queries = map_tensor<kDim>(args.q, args.shape, args.queries);
  const TensorMap grad_out = map_tensor<kDim>(args.grad_out, args.shape, args.queries);
  const cudaStream_t lanes[kLanes] = {stream, stream_beside(stream)};
  order_streams(lanes[0], lanes[1]);
  for (int head = 0; head < spare_head(args) + kLanes; ++head) {
    const cudaStream_t lane = lanes[head % kLanes];
    const HeadSums done = borrow(args, head - kLanes), sums = borrow(args, head);
    launch(between_heads_kernel<T>, {args.keys.tiles}, lane, args, scratch, done, sums);
    if (sums.head < 0) continue;
    const SumMaps maps = {{sums.halves[0].map(args.queries), sums.halves[1].map(args.queries)}};
    launch(team_gradient_kernel<T>, team::grid_of<GradientStorage<T>>(pairs_in_head(args)), lane,
           args, scratch, head, maps, queries, grad_out);
  }

  const cudaStream_t early = lanes[spare_head(args) % kLanes];
  const cudaStream_t late = lanes[(spare_head(args) + 1) % kLanes];
  order_streams(early, late);
  if (!spare_goes_first(args)) {
    query_gradient(skipped, early);  // not on loan, so it can fill the last teams' gaps
    order_streams(late, early);
    key_gradients(skipped, early);
  }
  backward(for_heads(args, scratch.left_over), late);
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
