// The ring that cp.async fills. See attention/pipeline.cuh.
#pragma once

#include "attention/pipeline.cuh"
#include "mma/ptx.cuh"

namespace vsa::mma {

// This lane's part in copying the chunks of one head of a tensor.
template <int kDim>
class ChunkCopier {
  using Layout = TileLayout<kDim>;
  static constexpr int kRowsAtOnce = kWarpSize / 8;  // eight lanes copy one row of an atom

 public:
  VSA_DEVICE ChunkCopier(const Rows& source, const Head& head)
      : lane_start_(head.row<char>(source, lane_index() / 8) + lane_index() % 8 * 16),
        row_bytes_(source.row_stride * 2),
        lane_offset_(Layout::offset(lane_index() / 8, lane_index() % 8)) {
    compute_once(lane_start_);
#if __CUDA_ARCH__ == 1030  // or CUDA 13.0 spills in the fp16 keys' gradient
    compute_once(lane_offset_);
#endif
  }

  VSA_DEVICE void copy(uint32_t chunk, int first_row, int valid_rows, bool wanted) const {
    const int rows_left = valid_rows - lane_index() / 8;
#pragma unroll
    for (int row = 0; row < kChunkRows; row += kRowsAtOnce) {
      const uint64_t source_row = uint32_t(first_row + row);
      const char* source = lane_start_ + source_row * row_bytes_;
      // Under the swizzle, moving down half an atom is an exclusive or.
      const uint32_t destination =
          chunk + row / 8 * Layout::kEightRowsBytes + (lane_offset_ ^ Layout::offset(row % 8, 0));
#pragma unroll
      for (int atom = 0; atom < kDim / Layout::kAtomColumns; ++atom) {
        copy_16_bytes_async(destination + atom * Layout::kAtomBytes, source + atom * 128, wanted,
                            row >= rows_left);
      }
    }
  }

 private:
  const char* lane_start_;
  uint32_t row_bytes_, lane_offset_;
};

// A step is two chunks, so that two thread blocks fit in 100 KB of shared memory even at D = 128.
// Each warp copies one chunk of one tensor. The ring keeps little state, as registers are scarce.
template <int kDim, const Footprint& kFootprint, Cargo kCargo>
class AsyncRing {
  static constexpr int kStepChunks = kWarps / 2;
  static constexpr int kLag = kCargo == Cargo::lagging_values;
  static_assert(kFootprint.stages == 2 && !kFootprint.paired);
  static_assert(!(kLag && kFootprint.refills_on_release), "that would be half a step too late");

 public:
  using List = ChunkList<kStepChunks>;
  using Storage = Stages<kDim, 2, kStepChunks, kCargo>;

  VSA_DEVICE AsyncRing(Storage& storage, const List& list, const Head& head, const Rows& first,
                       const Rows& second, const ChunkStats* stats = nullptr)
      : storage_(storage),
        list_(list),
        warp_(warp_index()),
        copier_(tensor() ? second : first, head),
        stats_(stats) {}

  VSA_DEVICE void start() {
    filled_ = -1;
    entry_ = list_.entry(0, chunk());
    fill();
  }

  VSA_DEVICE bool peek() const { return false; }

  // A thread can wait only for its own copies, and the barrier then covers the others'. It also
  // shows that the stage before has been read, so its slot is free from here on.
  VSA_DEVICE Stage acquire(bool = false) {
    entry_ = list_.entry(next_step(), chunk());
    wait_for_copies<0>();
    meet_other_warps();
    const Stage stage = storage_.in(filled_ & 1);
    if constexpr (!kFootprint.refills_on_release) fill();
    return stage;
  }

  // The copies have done so.
  VSA_DEVICE void zero_padding(int) const {}

  VSA_DEVICE void release() {
    if constexpr (kFootprint.refills_on_release) fill();
  }

  VSA_DEVICE void finish_release() const {}

  VSA_DEVICE void pass_all_stages() {
#pragma unroll 1
    for (int left = list_.steps() + kLag; left > 0; --left) {
      acquire();
      release();
    }
  }

 private:
  VSA_DEVICE int tensor() const { return warp_ >> 1; }
  VSA_DEVICE int chunk() const { return warp_ & 1; }

  // The step whose chunk this warp copies next.
  VSA_DEVICE int next_step() const { return filled_ + 1 - kLag * tensor(); }

  VSA_DEVICE void fill() {
    const bool has_step = unsigned(next_step()) < list_.steps();
    const int slot = ~filled_ & 1, row = list_.first_row(entry_);
    copier_.copy(storage_.address(slot, 0, warp_), row, List::valid_rows(entry_), has_step);
    if constexpr (Storage::kHasStats) {
      const int offset = 16 * lane_index();
      const auto* stats = reinterpret_cast<const char*>(stats_ + unsigned(row) / kChunkRows);
      copy_16_bytes_async(shared_address(&storage_.stats[slot][chunk()]) + offset, stats + offset,
                          has_step && tensor() == 0 && offset < sizeof(ChunkStats));
    }
    commit_copies();
    ++filled_;
  }

  Storage& storage_;
  const List& list_;
  const int warp_;
  const ChunkCopier<kDim> copier_;
  const ChunkStats* const stats_;
  int filled_ = 0;  // the last stage begun. It equals the kernels' step, and so shares its register
  int entry_ = 0;
};

}  // namespace vsa::mma
