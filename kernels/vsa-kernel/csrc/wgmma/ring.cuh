// The ring that bulk copies fill. See attention/pipeline.cuh.
//
// Each warp makes two copies: the same chunk of both tensors, or if one of them lags, two chunks of
// one. In the steps that paired thread blocks have in common, it makes one of its two for both.
#pragma once

#include "attention/pipeline.cuh"
#include "wgmma/padding.cuh"
#include "wgmma/tensor_map.cuh"

namespace vsa::wgmma {

template <int kDim, const Footprint& kFootprint, Cargo kCargo>
class BulkRing {
  static constexpr int kStages = kFootprint.stages;
  static constexpr bool kPaired = kFootprint.paired;
  static constexpr int kLag = kCargo == Cargo::lagging_values;
  static constexpr int kChunkBytes = TileLayout<kDim>::kChunkBytes;
  static constexpr int kStatsBytes = kCargo == Cargo::with_stats ? sizeof(ChunkStats) : 0;
  static_assert(!kPaired || (kFootprint.refills_on_release && kLag), "only the forward pass pairs");

 public:
  using List = ChunkList<kWarps>;

  struct Storage {
    Stages<kDim, kStages, kWarps, kCargo> stages;
    uint64_t barriers[kStages];  // each completes when every warp's chunks have arrived
  };

  // A __syncthreads must follow before `start`; building the list has one.
  VSA_DEVICE BulkRing(Storage& storage, const List& list, const Head& head, const TensorMap& first,
                      const TensorMap& second, const ChunkStats* stats = nullptr)
      : storage_(storage), list_(list), warp_(warp_index()), stats_(stats) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const TensorMap& source = tensor(i) ? second : first;
      maps_[i] = &source.map;
      planes_[i] = warp_uniform(source.plane(head));
    }
    if (threadIdx.x < kStages) {
      init_barrier(barrier(threadIdx.x), kWarps);
      publish_barriers_to_cluster();
      fence_async_proxy();
    }
  }

  // Every list starts in the first slot, since partners must agree on where a stage lies.
  VSA_DEVICE void start() {
    read_slot_ = fill_slot_ = next_ = 0;
    read_entries();
    if (next_is_common()) {
      arrive_in_cluster();
      wait_for_cluster();
    }
    // The backward kernels' first release is of no stage, and fills the last slot.
#pragma unroll
    for (int slot = 0; slot < kStages - 1 + (kFootprint.refills_on_release ? kLag : 0); ++slot) {
      fill();
    }
  }

  VSA_DEVICE bool peek() const {
    return kPaired && kernels::try_wait_barrier(barrier(read_slot_), phases_ >> read_slot_ & 1);
  }

  VSA_DEVICE Stage acquire(bool has_arrived = false) {
    if constexpr (!kFootprint.refills_on_release) fill_alone();
    const int slot = read_slot_;
    if (!has_arrived) await(slot);
    phases_ ^= 1 << slot;
    read_slot_ = after(slot);
    return storage_.stages.in(slot);
  }

  VSA_DEVICE void zero_padding(int step) const {
    // Lagging values are in the next stage. Other warps may still be reading the current one.
    kLag ? await(read_slot_) : __syncthreads();
    const int slot = kLag ? read_slot_ : before(read_slot_);
    const int valid = List::valid_rows(list_.entry(step, warp_));
    const auto zero = [&](int tensor) {
      zero_rows_from<kDim>(storage_.stages.address(slot, tensor, warp_), valid);
    };
    if (kCargo != Cargo::lagging_values) zero(0);
    if (kCargo != Cargo::plain) zero(1);
    fence_async_proxy();
    __syncthreads();
  }

  VSA_DEVICE void release() {
    if (next_is_common()) arrive_in_cluster();
    if constexpr (kFootprint.refills_on_release && !kLag) fill_alone();
  }

  // A refill's instructions would delay the softmax, but cost nothing while products run.
  VSA_DEVICE void finish_release() {
    next_is_common() ? wait_for_cluster() : __syncthreads();
    fill();
  }

 private:
  static VSA_DEVICE int after(int slot) { return slot == kStages - 1 ? 0 : slot + 1; }
  static VSA_DEVICE int before(int slot) { return (slot ? slot : kStages) - 1; }

  // What a warp's copy i takes.
  VSA_DEVICE int tensor(int i) const { return kLag ? warp_ >> 1 : i; }
  static VSA_DEVICE int chunk(int warp, int i) { return kLag ? (warp & 1) * 2 + i : warp; }
  VSA_DEVICE int next_step() const { return next_ - kLag * tensor(0); }

  VSA_DEVICE uint32_t barrier(int slot) const {
    return shared_address(storage_.barriers) + slot * sizeof(uint64_t);
  }

  VSA_DEVICE void await(int slot) const {
    const uint32_t phase = phases_ >> slot & 1;
    kPaired ? wait_barrier(barrier(slot), phase) : wait_within_block(barrier(slot), phase);
  }

  // Whether the next stage to be filled takes anything from the partner.
  VSA_DEVICE bool next_is_common() const {
    return kPaired && max(next_ - kLag, 0) < list_.common_steps();
  }

  VSA_DEVICE void fill_alone() {
    __syncthreads();
    fill();
  }

  VSA_DEVICE void fill() {
    if (next_ < list_.steps() + kLag && elect_one()) {
      const bool has_step = kLag == 0 || unsigned(next_step()) < list_.steps();
      has_step ? copy() : arrive_expecting(barrier(fill_slot_), 0);
    }
    fill_slot_ = after(fill_slot_);
    ++next_;
    read_entries();
  }

  VSA_DEVICE void copy() const {
    const int rows[] = {list_.first_row(entries_[0]), list_.first_row(entries_[1])};
    const uint32_t full = barrier(fill_slot_);
    const auto destination = [&](int i) {
      return storage_.stages.address(fill_slot_, tensor(i), chunk(warp_, i));
    };
    arrive_expecting(full, 2 * kChunkBytes + kStatsBytes);
    if (kPaired && next_step() < list_.common_steps()) {
      const int i = blockIdx.x % 2;
      multicast_box(destination(i), maps_[0], (i ? rows[1] : rows[0]) >> 3, planes_[0], full);
    } else {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        copy_box(destination(i), maps_[i], rows[i] >> 3, planes_[i], full);
      }
    }
    if constexpr (kStatsBytes > 0) {
      copy_range(shared_address(&storage_.stages.stats[fill_slot_][warp_]),
                 stats_ + unsigned(rows[0]) / kChunkRows, kStatsBytes, full);
    }
  }

  // Read a step early: shared memory answers slowly while the tensor cores are using it.
  VSA_DEVICE void read_entries() {
    // Not from warp_, or the compiler would move them to uniform registers, and wait for that here.
    const int warp = threadIdx.x / kWarpSize;
    const int step = kLag ? max(next_step(), 0) : next_;
#pragma unroll
    for (int i = 0; i < 2; ++i) entries_[i] = list_.entry(step, chunk(warp, i));
  }

  Storage& storage_;
  const List& list_;
  const int warp_;
  const ChunkStats* const stats_;
  const CUtensorMap* maps_[2];
  int planes_[2];
  int next_ = 0;  // the stage to be filled next, counted from the list's start
  int entries_[2];
  int read_slot_ = 0, fill_slot_ = 0;
  uint32_t phases_ = 0;  // one bit for each slot's barrier
};

}  // namespace vsa::wgmma
