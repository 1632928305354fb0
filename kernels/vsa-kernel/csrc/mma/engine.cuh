// The portable engine: cp.async, ldmatrix and mma.sync. See attention/passes.cuh.
#pragma once

#include "attention/softmax.cuh"
#include "mma/ptx.cuh"

namespace vsa::mma {

template <int kDim>
class AsyncCopier {
  using Layout = TileLayout<kDim>;
  static constexpr int kRowsAtOnce = kWarpSize / 8;  // eight lanes copy one row of an atom

 public:
  using Source = Rows;

  static Source describe(const Rows& rows, const Shape&, const Tiling&) { return rows; }

  struct Cursor {
    const uint16_t* lane_start;
    int64_t row_stride;

    VSA_DEVICE Cursor(const Source& source, const Head& head)
        : lane_start(head.row<uint16_t>(source, lane_index() / 8) + lane_index() % 8 * 8),
          row_stride(source.row_stride) {}
  };

  VSA_DEVICE explicit AsyncCopier(uint64_t*) {}

  VSA_DEVICE void copy_chunk(uint32_t chunk, const Cursor& cursor, int first_row, int) const {
    const uint16_t* source = cursor.lane_start + first_row * cursor.row_stride;
#pragma unroll
    for (int row = 0; row < kChunkRows; row += kRowsAtOnce) {
      const uint32_t destination = chunk + row / 8 * Layout::kEightRowsBytes +
                                   Layout::offset(row % 8 + lane_index() / 8, lane_index() % 8);
#pragma unroll
      for (int atom = 0; atom < kDim / Layout::kAtomColumns; ++atom) {
        copy_16_bytes_async(destination + atom * Layout::kAtomBytes,
                            source + atom * Layout::kAtomColumns);
      }
      source += kRowsAtOnce * cursor.row_stride;
    }
  }

  VSA_DEVICE void commit() const { commit_copies(); }

  template <int kLaterTiles>
  VSA_DEVICE void wait(int, uint32_t) const {
    wait_for_copies<kLaterTiles>();
    __syncthreads();
  }
};

template <class T, int kHeadDim>
class Engine {
  using Layout = TileLayout<kHeadDim>;

 public:
  using Element = T;
  using Copier = AsyncCopier<kHeadDim>;
  static constexpr int kDim = kHeadDim;

  static constexpr int kSharedBytesLimit = 99 * 1024;  // sm_86, sm_89 and sm_120
  static constexpr Footprint kForward = {3, kDim == 64 ? 4 : 3};
  static constexpr Footprint kQueryGradient = {4, kDim == 64 ? 3 : 2};
  static constexpr Footprint kKeyGradient = {3, kDim == 64 ? 3 : 2};

  // A warp whose own rows are all padding only helps with the copies.
  VSA_DEVICE explicit Engine(const OwnTile& own) : idle_(warp_index() * kChunkRows >= own.valid) {}

  VSA_DEVICE void dot_rows(Scores& scores, const Operand<kDim>& a, uint32_t b) const {
    clear(scores);
    if (idle_) return;
#pragma unroll
    for (int slice = 0; slice < kDim / 16; ++slice) dot_slice(scores, a + 4 * slice, b, slice);
  }

  VSA_DEVICE void dot_rows(Scores& scores, uint32_t a, uint32_t b) const {
    clear(scores);
    if (idle_) return;
    const uint32_t my_chunk = a + threadIdx.x / kWarpSize * Layout::kChunkBytes;
#pragma unroll
    for (int slice = 0; slice < kDim / 16; ++slice) {
      uint32_t operand[4];
      load_matrices(operand, my_chunk + rows_first(slice));
      dot_slice(scores, operand, b, slice);
    }
  }

  VSA_DEVICE void add_weighted_rows(Accumulator<kDim>& sums, const Weights& weights,
                                    uint32_t b) const {
    if (idle_) return;
#pragma unroll
    for (int chunk = 0; chunk < kWarps; ++chunk) {
#pragma unroll
      for (int slice = 0; slice < kDim / 16; ++slice) {
        uint32_t operand[4];
        load_matrices_transposed(operand, b + chunk * Layout::kChunkBytes + rows_first(slice));
        multiply_add<T>(sums + 8 * slice, weights + 4 * chunk, operand);
        multiply_add<T>(sums + 8 * slice + 4, weights + 4 * chunk, operand + 2);
      }
    }
  }

  // mma.sync is synchronous, and reads shared memory as ordinary loads do.
  template <int kPending, class... Results>
  VSA_DEVICE void wait(Results&...) const {}
  VSA_DEVICE void publish_shared_stores() const {}

 private:
  // This lane's ldmatrix offset into 16 columns of a chunk. The four 8x8 matrices come down the
  // rows first, or along the columns first.
  static VSA_DEVICE uint32_t rows_first(int slice) {
    return in_slice(Layout::offset(lane_index() % 16, lane_index() / 16), slice);
  }

  static VSA_DEVICE uint32_t columns_first(int slice) {
    const int lane = lane_index();
    return in_slice(Layout::offset(lane / 16 * 8 + lane % 8, lane / 8 % 2), slice);
  }

  // Under the swizzle, moving along a row of an atom is an exclusive or.
  static VSA_DEVICE uint32_t in_slice(uint32_t offset, int slice) {
    return (offset ^ (slice % 4 * 32)) + slice / 4 * Layout::kAtomBytes;
  }

  static VSA_DEVICE void dot_slice(Scores& scores, const uint32_t* a, uint32_t b, int slice) {
#pragma unroll
    for (int chunk = 0; chunk < kWarps; ++chunk) {
      uint32_t operand[4];
      load_matrices(operand, b + chunk * Layout::kChunkBytes + columns_first(slice));
      multiply_add<T>(scores + 8 * chunk, a, operand);
      multiply_add<T>(scores + 8 * chunk + 4, a, operand + 2);
    }
  }

  static VSA_DEVICE void clear(Scores& scores) {
#pragma unroll
    for (float& score : scores) score = 0.f;
  }

  const bool idle_;
};

}  // namespace vsa::mma
