// How a tile of 64 rows lies in shared memory and in registers. Both are the same for mma.sync
// and wgmma, which is why the two kernel groups can share their algorithms.
#pragma once

#include "device/addressing.cuh"
#include "device/elements.cuh"

namespace vsa {

// A chunk is one warp's share of a tile, and the unit in which padding is skipped.
constexpr int kChunkRows = kTileRows / kWarps;

// Shared memory holds a tile as atoms of 8 rows by 64 columns with the 128-byte swizzle. The
// atoms of the same 8 rows are adjacent, so a chunk is one contiguous range.
template <int kDim>
struct TileLayout {
  static constexpr int kAtomBytes = 1024;
  static constexpr int kAtomColumns = 64;
  static constexpr int kEightRowsBytes = kDim / kAtomColumns * kAtomBytes;
  static constexpr int kChunkBytes = 2 * kEightRowsBytes;
  static constexpr int kBytes = kWarps * kChunkBytes;
  static constexpr int kVectorsPerRow = kDim / 8;

  // The byte offset of a row's 16-byte vector.
  static VSA_DEVICE uint32_t offset(uint32_t row, uint32_t vector) {
    return row / 8 * kEightRowsBytes + vector / 8 * kAtomBytes + row % 8 * 128 +
           ((vector ^ row) % 8) * 16;
  }
};

// What an attention kernel takes of a multiprocessor.
struct Footprint {
  int stages;               // of its ring
  int resident_blocks;      // thread blocks that should fit at once, which caps the registers
  bool refills_on_release;  // rather than just before the next stage is awaited
  bool paired = false;      // whether neighbouring thread blocks share their common loads
};

// In registers a thread holds parts of two rows, 8 apart: of every 8 columns, two adjacent ones.
// Pair p is in row `p % 2` of the two, and in the group of 8 columns `p / 2`.
template <int kColumns>
struct Fragments {  // nvcc 12.8 crashes if the aliases below hold these sizes themselves
  using Accumulator = float[kColumns / 2];  // pair p is elements 2p and 2p + 1
  using Operand = uint32_t[kColumns / 4];   // pair p is element p, packed
};

template <int kColumns>
using Accumulator = typename Fragments<kColumns>::Accumulator;
template <int kColumns>
using Operand = typename Fragments<kColumns>::Operand;

VSA_DEVICE int fragment_row(int which) {
  return thread_in_group() / kWarpSize * kChunkRows + lane_index() / 4 + 8 * which;
}

VSA_DEVICE int fragment_column(int group) { return 8 * group + 2 * (lane_index() % 4); }

// The four threads that share a row are adjacent lanes.
VSA_DEVICE float row_sum(float value) {
  value += __shfl_xor_sync(kAllLanes, value, 1);
  return value + __shfl_xor_sync(kAllLanes, value, 2);
}

VSA_DEVICE float row_max(float value) {
  value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, 1));
  return fmaxf(value, __shfl_xor_sync(kAllLanes, value, 2));
}

constexpr int kNoPartner = -1;

// Thread blocks run head by head, so that one head's streamed side stays in L2. Two neighbouring
// seats make a pair. Pairs never span two heads, so an odd number of tiles gets a spare seat.
struct GridOrder {
  int tiles;
  bool paired = false;
  const int* seats = nullptr;  // each seat's tile, unless they are in their own order

  __host__ __device__ int per_head() const { return tiles + (paired ? tiles % 2 : 0); }
  VSA_DEVICE int head() const { return blockIdx.x / per_head(); }
  VSA_DEVICE int seat() const { return blockIdx.x % per_head(); }
  VSA_DEVICE bool is_spare() const { return paired && seat() == tiles; }

  VSA_DEVICE int tile_at(int seat) const {
    return seats ? warp_uniform(__ldg(seats + int64_t{head()} * tiles + seat)) : seat;
  }

  VSA_DEVICE int partner() const {
    return paired && (seat() ^ 1) < tiles ? tile_at(seat() ^ 1) : kNoPartner;
  }
};

// The tile that a thread block keeps while the other side streams past it.
struct OwnTile {
  Head head;
  int index, block, valid;

  VSA_DEVICE OwnTile(Head of_head, const Tiling& tiling, int tile)
      : head(of_head),
        index(tile),
        block(tile >> tiling.shift),
        valid(valid_in_tile(tiling, tile)) {}

  VSA_DEVICE OwnTile(const Shape& shape, const Tiling& tiling, GridOrder order)
      : OwnTile(Head(order.head(), shape.heads), tiling, order.tile_at(order.seat())) {}

  VSA_DEVICE bool has_row(int which) const { return fragment_row(which) < valid; }

  // This thread's pairs of one of its rows: the pair of column group g is at index 4 * g.
  template <class Pair = uint32_t>
  VSA_DEVICE Pair* pairs(const Rows& rows, int which) const {
    return head.token<Pair>(rows, index * kTileRows + fragment_row(which)) + lane_index() % 4;
  }

  // Starts the tile's rows of an optional tensor on their way to L2, at D = 128.
  VSA_DEVICE void prefetch(const Rows& rows) const {
    const int row = thread_in_group() / 2;
    if (!rows.data || row >= valid) return;
    const char* half =
        head.token<char>(rows, index * kTileRows + row) + thread_in_group() % 2 * 128;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(half)));
  }

  // The same columns of the block's row in a pooled tensor.
  template <class Pair>
  VSA_DEVICE const Pair* pooled_pairs(const Rows& pooled) const {
    return head.row<Pair>(pooled, block) + lane_index() % 4;
  }

  // The position of one of this thread's rows in a dense [batch, head, row] array.
  VSA_DEVICE int64_t flat_row(const Tiling& tiling, int which) const {
    return (int64_t{head.flat} * tiling.tiles + index) * kTileRows + fragment_row(which);
  }
};

// Both loads replace padding with zeros.
template <int kDim>
VSA_DEVICE void load_operand(Operand<kDim>& operand, const Rows& rows, const OwnTile& tile) {
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const uint32_t* pairs = tile.pairs(rows, which);
#pragma unroll
    for (int group = 0; group < kDim / 8; ++group) {
      operand[2 * group + which] = tile.has_row(which) ? __ldg(pairs + 4 * group) : 0;
    }
  }
}

template <int kDim>
VSA_DEVICE void load_shared_tile(char* destination, const Rows& rows, const OwnTile& tile) {
  using Layout = TileLayout<kDim>;
  constexpr int kRowsAtOnce = kThreads / Layout::kVectorsPerRow;
  const int vector = threadIdx.x % Layout::kVectorsPerRow;
#pragma unroll
  for (int first = 0; first < kTileRows; first += kRowsAtOnce) {
    const int row = first + thread_in_group() / Layout::kVectorsPerRow;
    const uint4* source = tile.head.row<uint4>(rows, tile.index * kTileRows + row);
    *reinterpret_cast<uint4*>(destination + Layout::offset(row, vector)) =
        row < tile.valid ? __ldg(source + vector) : uint4{};
  }
}

// A kept tile, as the left operand of dot_rows. The engines have others, for want of registers.
template <int kDim>
struct TileInRegisters {
  struct Storage {};
  Operand<kDim> operand;

  VSA_DEVICE TileInRegisters(Storage&, const Rows& rows, const OwnTile& own) {
    load_operand<kDim>(operand, rows, own);
  }
};

}  // namespace vsa
