// Streams the listed chunks of two tensors through a ring of tiles in shared memory.
//
// Each step uses one tile of the first tensor and then one of the second, and releases them in
// that order. A release refills the slot at once. There is no producer warp: each warp copies one
// chunk, and the other thread blocks on the multiprocessor keep the tensor cores busy meanwhile.
#pragma once

#include "attention/chunk_list.cuh"

namespace vsa {

enum Stream { kFirst = 0, kSecond = 1 };

template <class Engine, int kSlots>
class Pipeline {
  using Layout = TileLayout<Engine::kDim>;
  using Copier = typename Engine::Copier;
  static_assert(kSlots >= 2, "a step holds two tiles at once");

 public:
  using Source = typename Copier::Source;
  using Tiles = char[kSlots][Layout::kBytes];
  using Barriers = uint64_t[kSlots];

  // A __syncthreads must follow before `start`; building the list has one.
  VSA_DEVICE Pipeline(Tiles& tiles, Barriers& barriers, const ChunkList& list, const Head& head,
                      const Source& first, const Source& second)
      : list_(list), copier_(barriers), cursors_{{first, head}, {second, head}},
        tiles_(shared_address(tiles)), warp_(warp_index()) {}

  // Fills the empty ring from a newly built list.
  VSA_DEVICE void start() {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) fill(i / 2, i % 2);
  }

  // Waits for the next tile and returns its shared address. `kHeld` earlier ones are unreleased.
  template <int kHeld>
  VSA_DEVICE uint32_t acquire() {
    copier_.template wait<kSlots - 1 - kHeld>(head_, phase_);
    const uint32_t tile = tiles_ + head_ * Layout::kBytes;
    if (++head_ == kSlots) {
      head_ = 0;
      phase_ ^= 1;
    }
    return tile;
  }

  // Call once this warp's products on the tile are complete.
  template <Stream kStream>
  VSA_DEVICE void release(int step) {
    __syncthreads();
    fill(step + (kStream + kSlots) / 2, (kStream + kSlots) % 2);
  }

 private:
  VSA_DEVICE void fill(int step, int stream) {
    if (step < list_.steps()) {
      const uint32_t chunk = tiles_ + tail_ * Layout::kBytes + warp_ * Layout::kChunkBytes;
      copier_.copy_chunk(chunk, cursors_[stream], list_.chunk_row(step, warp_), tail_);
    }
    copier_.commit();
    if (++tail_ == kSlots) tail_ = 0;
  }

  const ChunkList& list_;
  Copier copier_;
  const typename Copier::Cursor cursors_[2];
  const uint32_t tiles_;
  const int warp_;
  int head_ = 0;  // the next slot to acquire
  int tail_ = 0;  // the next slot to fill
  uint32_t phase_ = 0;
};

// The kernel's dynamic shared memory. Kernels have no static part, so it starts on an atom.
template <class Storage>
VSA_DEVICE Storage& shared_storage() {
  extern __shared__ __align__(1024) char dynamic_shared[];
  return *reinterpret_cast<Storage*>(dynamic_shared);
}

}  // namespace vsa
