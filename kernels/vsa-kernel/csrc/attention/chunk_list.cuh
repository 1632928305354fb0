// Turns a row of the selection into the list of 16-row chunks that hold valid tokens.
//
// A step of the main loops takes the next four chunks, whichever blocks they come from. So
// padding is neither loaded nor multiplied, and yet every step has the same shape.
#pragma once

#include "attention/tile.cuh"

namespace vsa {

// A list covers one window of the sequence. That bounds its size, and a row index fits 16 bits.
constexpr int kWindowTiles = 1024;
static_assert(kWindowTiles * kTileRows <= 1 << 16);

// Which of a step's 64 columns are valid tokens.
struct ColumnMask {
  int valid[kWarps];  // of each chunk

  // Whether element `element` of this thread's accumulator is valid.
  VSA_DEVICE bool keeps(int element) const {
    const int group = element / 4;
    return fragment_column(group % 2) + element % 2 < valid[group / 2];
  }
};

class ChunkList {
 public:
  struct Storage {
    alignas(8) uint16_t last_rows[kWindowTiles * kWarps];  // each chunk's last valid row
    int warp_totals[kWarps];
  };

  VSA_DEVICE ChunkList(Storage& storage, const Selection& selection, const Tiling& own_tiling,
                       const OwnTile& own)
      : storage_(storage), bits_(selection.bits) {
    const int64_t row = int64_t{own.head.flat} * (own_tiling.tiles >> own_tiling.shift) + own.block;
    if (bits_) bits_ += row * selection.words;
  }

  // Lists the window that starts at `first_tile`. All threads of the block call this.
  VSA_DEVICE void build(const Tiling& tiling, int first_tile) {
    constexpr int kTilesPerThread = kWindowTiles / kThreads;
    static_assert(kWordBits % kTilesPerThread == 0, "a thread's tiles lie in one word");
    const int my_offset = threadIdx.x * kTilesPerThread;
    const int my_first = first_tile + my_offset;
    const bool reads_word = bits_ && my_first < tiling.tiles;
    const uint32_t word = reads_word ? __ldg(bits_ + (my_first >> tiling.shift) / kWordBits) : ~0u;

    int valid[kTilesPerThread];
    int my_chunks = 0;
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
      const int tile = my_first + i;
      const int rows = valid_in_tile(tiling, min(tile, tiling.tiles - 1));
      const bool selected = (word >> ((tile >> tiling.shift) % kWordBits)) & 1;
      valid[i] = selected && tile < tiling.tiles ? rows : 0;
      my_chunks += ceil_div(valid[i], kChunkRows);
    }

    int position = exclusive_sum(my_chunks);
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
#pragma unroll 1
      for (int row = 0; row < valid[i]; row += kChunkRows) {
        const int end = min(row + kChunkRows, valid[i]);
        storage_.last_rows[position++] = (my_offset + i) * kTileRows + end - 1;
      }
    }
    first_row_ = first_tile * kTileRows;
    __syncthreads();
  }

  VSA_DEVICE int steps() const { return ceil_div(chunks_, kWarps); }

  // Where a step's chunk starts in the sequence. The last step is filled up with repeats of the
  // last chunk, since masked columns must still hold finite numbers.
  VSA_DEVICE int chunk_row(int step, int chunk) const {
    const int last_row = storage_.last_rows[min(step * kWarps + chunk, chunks_ - 1)];
    return first_row_ + (last_row & -kChunkRows);
  }

  VSA_DEVICE bool has_padding(int step) const {
    constexpr uint32_t kTwoFullChunks = (kChunkRows - 1) * 0x10001u;
    const uint2 entries = *reinterpret_cast<const uint2*>(storage_.last_rows + step * kWarps);
    return (step + 1) * kWarps > chunks_ ||
           (entries.x & entries.y & kTwoFullChunks) != kTwoFullChunks;
  }

  VSA_DEVICE ColumnMask mask(int step) const {
    ColumnMask mask;
#pragma unroll
    for (int chunk = 0; chunk < kWarps; ++chunk) {
      const int position = step * kWarps + chunk;
      mask.valid[chunk] = position < chunks_ ? storage_.last_rows[position] % kChunkRows + 1 : 0;
    }
    return mask;
  }

 private:
  // The sum over all earlier threads. Also sets `chunks_` to the sum over all threads.
  VSA_DEVICE int exclusive_sum(int value) {
    int sum = value;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane_index() >= distance) sum += earlier;
    }
    const int my_warp = threadIdx.x / kWarpSize;
    if (lane_index() == kWarpSize - 1) storage_.warp_totals[my_warp] = sum;
    __syncthreads();
    int total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) {
      if (warp == my_warp) sum += total;
      total += storage_.warp_totals[warp];
    }
    chunks_ = __shfl_sync(kAllLanes, total, 0);
    return sum - value;
  }

  Storage& storage_;
  const uint32_t* bits_;
  int first_row_ = 0;
  int chunks_ = 0;
};

}  // namespace vsa
