// The sieve's first step: the best score of each chunk of a row. A row's k winners all lie in the k
// chunks whose bests win, because a score in any other chunk has those k bests ahead of it.
#include "device/launch.cuh"
#include "device/tile.cuh"

namespace vortex_topk {

constexpr int kSieveThreads = 256;

template <class Bits>
constexpr int kSieveGroups = stream_groups(sizeof(Bits));
template <class Bits>
constexpr uint32_t kSieveSlots = kSieveThreads * kSieveGroups<Bits> * kGroup;

// `middle` is the selection among each row's middle chunks, whose inputs this writes.
template <Task task, class Bits>
__global__ void __launch_bounds__(kSieveThreads)
    chunk_bests_kernel(const __grid_constant__ Problem p, const __grid_constant__ Problem middle,
                       uint32_t tiles) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const uint32_t index = blockIdx.x / tiles, first_slot = blockIdx.x % tiles * kSieveSlots<Bits>;
  const Row<Bits> row = locate_row<task, Bits>(p, index);
  const uint32_t chunks = chunks_in(p, row);
  if (first_slot == 0 && threadIdx.x == 0) {
    int32_t* const list = middle.out_pages + index * middle.out_stride;
    list[-1] = -1;
    list[middle.k] = const_cast<int32_t*>(middle.lengths)[index] = int32_t(chunks) - kEndChunks;
  }
  if (first_slot >> p.chunk_shift >= chunks) return;

  Tile<Bits, kSieveGroups<Bits>> tile(row, first_slot);
  tile.load(p, row);
  tile.make_keys(p.format, row);
  const uint32_t lanes = (1u << p.chunk_shift) / kGroup;
  uint32_t keys[kSieveGroups<Bits>];
#pragma unroll
  for (int g = 0; g < kSieveGroups<Bits>; ++g) keys[g] = tile.best_key_of(g);
#pragma unroll 1
  for (uint32_t step = 1; step < lanes; step *= 2) {
#pragma unroll
    for (uint32_t& key : keys) key = min(key, __shfl_xor_sync(kAllLanes, key, step));
  }
  if (lane_index() & (lanes - 1)) return;
  Bits* const bests =
      static_cast<Bits*>(const_cast<void*>(middle.scores)) + index * middle.score_stride;
#pragma unroll
  for (int g = 0; g < kSieveGroups<Bits>; ++g) {
    const uint32_t chunk = tile.slot_of(g) >> p.chunk_shift;
    if (chunk > 0 && chunk < chunks - 1) bests[chunk - 1] = score_of(Bits(keys[g]));
  }
}

void launch_chunk_bests(const Problem& p, const Problem& middle, const Plan& plan,
                        cudaStream_t stream) {
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    const auto kernel = p.task == Task::values ? chunk_bests_kernel<Task::values, Bits>
                                               : chunk_bests_kernel<Task::pages, Bits>;
    const int64_t slots = int64_t(middle.n + kEndChunks) << p.chunk_shift;
    const int64_t tiles = ceil_div<int64_t>(slots, kSieveSlots<Bits>);
    launch(kernel, {p.rows * tiles, kSieveThreads, 0}, plan, stream, p, middle, uint32_t(tiles));
  });
}

}  // namespace vortex_topk
