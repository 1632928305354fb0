// Turns a row of the selection into the list of 16-row chunks that hold valid tokens.
//
// A step of the main loops takes the next few chunks, whichever blocks they come from. So padding
// is neither loaded nor multiplied, and yet every step has the same shape. Chunks that are only
// partly valid come last, so that only the last steps need a mask. Whole chunks that the partner
// of a paired thread block lists too come first, so that the first steps can share their loads.
#pragma once

#include <climits>

#include "attention/selection.cuh"
#include "attention/tile.cuh"

namespace vsa {

// A list covers one window of the sequence. That bounds its size, and a row index fits 16 bits.
constexpr int kWindowTiles = 1024;
static_assert(kWindowTiles * kTileRows <= 1 << 16);
constexpr int kTilesPerThread = kWindowTiles / kThreads;

// Where a thread block starts its sweep of a sequence too long for L2: about where those that were
// launched before it have got to, so that all read the same part at a time. Partners start alike.
template <class Engine>
VSA_DEVICE int sweep_start(GridOrder order, const Tiling& streamed, int blocks_at_once) {
  if (!Engine::kStaggersSweeps || streamed.tiles <= kWindowTiles) return 0;
  const uint32_t phase = uint32_t(order.seat() & ~1) % blocks_at_once * (UINT_MAX / blocks_at_once);
  return warp_uniform(int(__umulhi(phase, streamed.tiles)) & -kTilesPerThread);
}

template <int kStepChunks>
class ChunkList {
 public:
  static constexpr int kColumns = kStepChunks * kChunkRows;  // of a step's scores

  struct Storage {
    uint16_t last_rows[kWindowTiles * kWarps];  // each chunk's last valid row
    uint64_t warp_totals[kWarps];
  };

  VSA_DEVICE ChunkList(Storage& storage, const Selection& selection, const Tiling& own_tiling,
                       const OwnTile& own, int partner = kNoPartner)
      : storage_(storage), swept_(own.valid > 0 ? 0 : INT_MAX) {
    if (!selection.bits || own.valid == 0) return;
    bits_ = selection_row(selection, own_tiling, own.head, own.index);
    if (partner != kNoPartner && valid_in_tile(own_tiling, partner) > 0) {
      partner_bits_ = selection_row(selection, own_tiling, own.head, partner);
    }
  }

  // Moves to the next list that is not empty, if there is one. All of the first group call this.
  // The windows run from `start` to the end, and then from the beginning.
  VSA_DEVICE bool next(const Tiling& tiling, int start = 0) {
    do {
      if (swept_ >= tiling.tiles) return false;
      const bool has_wrapped = swept_ >= tiling.tiles - start;
      const int first = start + swept_ - (has_wrapped ? tiling.tiles : 0);
      const int end = min(first + kWindowTiles, has_wrapped ? start : tiling.tiles);
      build(tiling, first, end);
      swept_ += end - first;
    } while (chunks_ == 0);
    return true;
  }

  // Goes back to before the first list. Only for a tile that has valid rows and no partner.
  VSA_DEVICE void rewind() { swept_ = 0; }

  VSA_DEVICE int steps() const { return unsigned(chunks_ + kStepChunks - 1) / kStepChunks; }

  // How many of the first steps are the same in the partner's list.
  VSA_DEVICE int common_steps() const { return common_steps_; }

  // The last step is filled up with repeats of the last chunk, since masked columns must still
  // hold finite numbers.
  VSA_DEVICE int entry(int step, int chunk) const {
    return storage_.last_rows[min(step * kStepChunks + chunk, chunks_ - 1)];
  }

  // Where an entry's chunk starts in the sequence.
  VSA_DEVICE int first_row(int entry) const { return window_row_ + (entry & -kChunkRows); }

  static VSA_DEVICE int valid_rows(int entry) { return unsigned(entry) % kChunkRows + 1; }

  // A repeat has none.
  VSA_DEVICE int valid_rows(int step, int chunk) const {
    return step * kStepChunks + chunk < chunks_ ? valid_rows(entry(step, chunk)) : 0;
  }

  VSA_DEVICE bool has_padding(int step) const {
#if __CUDA_ARCH__ / 100 == 10  // a read is slower, but here one more register would spill
    return (step + 1) * kStepChunks > chunks_ || ~entry(step, kStepChunks - 1) % kChunkRows != 0;
#else
    return step >= full_steps_;
#endif
  }

  // Sets a step's columns that are padding. It overwrites rather than adds, because products with
  // padding may have overflowed.
  VSA_DEVICE void mask(Accumulator<kColumns>& values, int step, float padding) const {
    constexpr int kPerChunk = kChunkRows / 2;
#pragma unroll
    for (int chunk = 0; chunk < kStepChunks; ++chunk) {
      const int first = chunk * kPerChunk;
      const int last_row = entry(step, chunk) % kChunkRows;
      const int last_valid = step * kStepChunks + chunk < chunks_ ? last_row : -1;
#pragma unroll
      for (int i = 0; i < kPerChunk; ++i) {
        if (fragment_column(i / 4) + i % 2 > last_valid) values[first + i] = padding;
      }
    }
  }

 private:
  // Numbers of chunks by kind, in one word so that one scan sums them all.
  struct Counts {
    uint64_t packed;

    static VSA_DEVICE Counts of(int common, int own, int partial) {
      return {uint64_t(partial) << 32 | uint32_t(own << 16 | common)};
    }
    VSA_DEVICE int common() const { return packed & 0xffff; }
    VSA_DEVICE int own() const { return uint32_t(packed) >> 16; }
    VSA_DEVICE int partial() const { return packed >> 32; }
  };

  struct Sums {
    Counts earlier, all;
  };

  VSA_DEVICE void build(const Tiling& tiling, int first_tile, int end_tile) {
    static_assert(kWordBits % kTilesPerThread == 0, "a thread's tiles lie in one word");
    const int my_offset = threadIdx.x * kTilesPerThread;
    const int my_first = first_tile + my_offset;
    const int word = (min(my_first, tiling.tiles - 1) >> tiling.shift) / kWordBits;
    const uint32_t selected = bits_ ? __ldg(bits_ + word) : ~0u;
    const uint32_t common = partner_bits_ ? __ldg(partner_bits_ + word) : 0;
    const auto has = [&](uint32_t bits, int tile) {
      return (bits >> ((tile >> tiling.shift) % kWordBits)) & 1;
    };

    int valid[kTilesPerThread];
    int my_common = 0, my_full = 0, my_partial = 0;
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
      const int tile = my_first + i;
      const int rows = valid_in_tile(tiling, min(tile, tiling.tiles - 1));
      valid[i] = has(selected, tile) && tile < end_tile ? rows : 0;
      my_common += has(common, tile) ? valid[i] / kChunkRows : 0;
      my_full += valid[i] / kChunkRows;
      my_partial += valid[i] % kChunkRows != 0;
    }

    const Sums sums = sum_over_threads(Counts::of(my_common, my_full - my_common, my_partial));
    const int full_chunks = sums.all.common() + sums.all.own();
    int common_position = sums.earlier.common();
    int own_position = sums.all.common() + sums.earlier.own();
    int partial_position = full_chunks + sums.earlier.partial();
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
      const int before_tile = (my_offset + i) * kTileRows - 1;
      const bool is_common = has(common, my_first + i);
      uint16_t* const entries = storage_.last_rows + (is_common ? common_position : own_position);
      const int full = valid[i] / kChunkRows;
#pragma unroll
      for (int chunk = 0; chunk < kWarps; ++chunk) {
        if (chunk < full) entries[chunk] = before_tile + (chunk + 1) * kChunkRows;
      }
      common_position += is_common ? full : 0;
      own_position += is_common ? 0 : full;
      if (valid[i] % kChunkRows) storage_.last_rows[partial_position++] = before_tile + valid[i];
    }
    window_row_ = first_tile * kTileRows;
    chunks_ = warp_uniform(full_chunks + sums.all.partial());
    full_steps_ = warp_uniform(full_chunks / kStepChunks);
    common_steps_ = warp_uniform(sums.all.common() / kStepChunks);
    sync_first_group();
  }

  VSA_DEVICE Sums sum_over_threads(Counts mine) {
    uint64_t sum = mine.packed;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const uint64_t earlier = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane_index() >= distance) sum += earlier;
    }
    const int my_warp = threadIdx.x / kWarpSize;
    if (lane_index() == kWarpSize - 1) storage_.warp_totals[my_warp] = sum;
    sync_first_group();  // after this, no warp is still at work on the previous window either
    uint64_t all = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == my_warp) sum += all;
      all += storage_.warp_totals[warp];
    }
    return {{sum - mine.packed}, {all}};
  }

  Storage& storage_;
  const uint32_t* bits_ = nullptr;
  const uint32_t* partner_bits_ = nullptr;
  int swept_;  // tiles
  int window_row_ = 0;
  int chunks_ = 0;
  int full_steps_ = 0;
  int common_steps_ = 0;
};

}  // namespace vsa
