// Streams the listed chunks of the 8-bit keys and values through shared memory. Three thread
// blocks fit a multiprocessor with two steps' keys and one step's values each. Paired thread blocks
// split the copies of the steps that they have in common, as in wgmma/ring.cuh.
#pragma once

#include "attention/chunk_list.cuh"
#include "wgmma/eight_bit/format.cuh"
#include "wgmma/ptx.cuh"

namespace vsa::wgmma::eight_bit {

constexpr int kStepChunks = 8;
using List = ChunkList<kStepChunks>;

// The values get eight more channels of ones, so that their product sums the weights too.
constexpr int kValueChunkBytes = kChunkBytes + kCoreBytes;

// All of the first group call this.
VSA_DEVICE void write_ones(char (&values)[kStepChunks][kValueChunkBytes]) {
  constexpr uint64_t kEightOnes = 0x3838383838383838;
  constexpr int kThreadsInCore = kCoreBytes / sizeof(kEightOnes);
  static_assert(kThreads == kStepChunks * kThreadsInCore);
  char* const ones = values[threadIdx.x / kThreadsInCore] + kChunkBytes;
  reinterpret_cast<uint64_t*>(ones)[threadIdx.x % kThreadsInCore] = kEightOnes;
}

class Ring {
  static constexpr int kChunksInWarp = kStepChunks / kWarps;
  static constexpr int kValuesBarrier = 2;  // after those of the keys' slots

 public:
  struct alignas(kCoreBytes) Storage {
    char keys[2][kStepChunks][kChunkBytes];
    char values[kStepChunks][kValueChunkBytes];
    float key_scales[kWarps][kChunkRows / kKeysInScale][kStepChunks];
    uint64_t barriers[3];
  };

  // A __syncthreads must follow before `start`; building the list has one.
  VSA_DEVICE Ring(Storage& storage, const List& list, const Quantised& copy, int64_t head_row)
      : storage_(storage),
        list_(list),
        warp_(warp_index()),
        keys_(copy.keys + head_row * kDim),
        values_(copy.values + head_row * kDim),
        scales_(copy.key_scales + head_row / kKeysInScale) {
    write_ones(storage.values);
    if (threadIdx.x <= kValuesBarrier) init_barrier(barrier(threadIdx.x), kWarps);
    publish_barriers_to_cluster();
    fence_async_proxy();
  }

  // Begins on a newly built list.
  VSA_DEVICE void start() {
    // In later windows, partners may have taken different numbers of steps, and so of slots.
    common_steps_ = list_.first_row(0) == 0 ? list_.common_steps() : 0;
    look_ahead(0);
    if (is_common(0)) {
      arrive_in_cluster();
      wait_for_cluster();
    }
    if (elect_one()) fill_keys(steps_done_, is_common(0));
    release_before(0);
  }

  VSA_DEVICE void await_keys() const { await(steps_done_ % 2, steps_done_ / 2); }
  VSA_DEVICE void await_values() const { await(kValuesBarrier, steps_done_); }

  VSA_DEVICE uint32_t keys() const { return key_slot(steps_done_); }
  VSA_DEVICE uint32_t values() const { return shared_address(storage_.values); }

  // Asks for this step's values and the next one's keys, and gives the scales of a thread's keys.
  VSA_DEVICE void refill(int step, float (&scales)[kStepChunks]) {
    auto& own_scales = storage_.key_scales[threadIdx.x / kWarpSize][lane_index() % 4];
    __syncwarp();
    own_scales[lane_index() / 4] = scale_;
    // After this, all warps have completed the products of the step before.
    if (is_common(step)) {
      __syncwarp();
      wait_for_cluster();
    } else {
      __syncthreads();
    }
    if (elect_one()) fill(values(), kValueChunkBytes, values_, kValuesBarrier, is_common(step));
#pragma unroll
    for (int chunk = 0; chunk < kStepChunks; chunk += 4) {
      const float4 four = *reinterpret_cast<float4*>(own_scales + chunk);
      memcpy(scales + chunk, &four, sizeof(four));
    }
    look_ahead(step + 1);
    if (step + 1 < list_.steps() && elect_one()) fill_keys(steps_done_ + 1, is_common(step + 1));
  }

  VSA_DEVICE void advance() { ++steps_done_; }

  // Says that this warp's products of all earlier steps are complete.
  VSA_DEVICE void release_before(int step) const {
    if (is_common(step)) arrive_in_cluster();
  }

 private:
  VSA_DEVICE bool is_common(int step) const { return step < common_steps_; }

  VSA_DEVICE uint32_t barrier(int index) const {
    return shared_address(storage_.barriers) + index * sizeof(uint64_t);
  }

  VSA_DEVICE void await(int index, unsigned uses) const { wait_barrier(barrier(index), uses % 2); }

  VSA_DEVICE uint32_t key_slot(unsigned count) const {
    return shared_address(storage_.keys) + count % 2 * sizeof(storage_.keys[0]);
  }

  VSA_DEVICE void look_ahead(int step) {
    const int chunk = lane_index() / 4;
    const unsigned row = list_.first_row(list_.entry(step, chunk));
    // The assembler would put a read-only load off until after the softmax.
    scale_ = __ldcg(scales_ + (row / kKeysInScale + lane_index() % 4));
#pragma unroll
    for (int i = 0; i < kChunksInWarp; ++i) {
      rows_[i] = __reduce_max_sync(kAllLanes, chunk == warp_ * kChunksInWarp + i ? row : 0);
    }
  }

  VSA_DEVICE void fill_keys(unsigned count, bool for_both) const {
    fill(key_slot(count), kChunkBytes, keys_, count % 2, for_both);
  }

  VSA_DEVICE void fill(uint32_t slot, int stride, const uint8_t* source, int index,
                       bool for_both) const {
    const auto to = [&](int i) { return slot + (warp_ * kChunksInWarp + i) * stride; };
    const auto from = [&](uint64_t row) { return source + row * kDim; };
    arrive_expecting(barrier(index), kChunksInWarp * kChunkBytes);
    if (for_both) {
      const int i = blockIdx.x % 2;
      multicast_range(to(i), from(i ? rows_[1] : rows_[0]), kChunkBytes, barrier(index));
    } else {
#pragma unroll
      for (int i = 0; i < kChunksInWarp; ++i) {
        copy_range(to(i), from(rows_[i]), kChunkBytes, barrier(index));
      }
    }
  }

  Storage& storage_;
  const List& list_;
  const int warp_;
  const uint8_t *const keys_, *const values_;
  const float* const scales_;
  int common_steps_;
  unsigned steps_done_ = 0;       // of all lists
  unsigned rows_[kChunksInWarp];  // where this warp's chunks of the coming step start
  float scale_;                   // this lane's share of that step's scales
};

}  // namespace vsa::wgmma::eight_bit
