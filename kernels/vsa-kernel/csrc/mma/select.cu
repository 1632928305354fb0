// Scores every pair of blocks, and marks the best of each row in the selection.
#include "device/grid.cuh"
#include "mma/engine.cuh"

namespace vsa {
namespace {

__host__ __device__ Tiling pooled_tiling(int blocks) {
  return {nullptr, blocks, ceil_div(blocks, kTileRows), 0};
}

// One thread block computes 64 x 64 scores. They are left unscaled, as only their order counts.
template <class T, int kDim>
__global__ void __launch_bounds__(kThreads)
    score_kernel(Shape shape, Rows pooled_q, Rows pooled_k, Matrices size, float* scores) {
  __shared__ __align__(128) char key_tile[TileLayout<kDim>::kBytes];
  const Tiling queries = pooled_tiling(size.rows), keys = pooled_tiling(size.columns);
  const int flat_query_tile = blockIdx.x / keys.tiles;
  const Head head(flat_query_tile / queries.tiles, shape.heads);
  const OwnTile own(head, queries, flat_query_tile % queries.tiles);
  const OwnTile other(head, keys, blockIdx.x % keys.tiles);

  Operand<kDim> q;
  load_operand<kDim>(q, pooled_q, own);
  load_shared_tile<kDim>(key_tile, pooled_k, other);
  __syncthreads();
  Accumulator<kTileRows> products;
  mma::Engine<T, kDim>(own).dot_rows(products, q, shared_address(key_tile));

#pragma unroll
  for (int pair = 0; pair < kTileRows / 4; ++pair) {
    float* row = scores + (own.flat_row(queries, pair % 2) * keys.tiles + other.index) * kTileRows;
    *reinterpret_cast<float2*>(row + fragment_column(pair / 2)) = {products[2 * pair],
                                                                   products[2 * pair + 1]};
  }
}

// A warp's row of scores, as unsigned ranks that sort as the scores do. Lane l holds column l of
// each word of the selection. The first words stay in registers; longer rows are read again.
class RankedRow {
 public:
  VSA_DEVICE RankedRow(const float* scores, int columns) : scores_(scores), columns_(columns) {
#pragma unroll
    for (int word = 0; word < kCachedWords; ++word) cached_[word] = rank(word);
  }

  // NaN ranks first, as in torch.topk. Rank 0, below every score, is for columns past the end.
  VSA_DEVICE uint32_t rank(int word) const {
    const int column = word * kWordBits + lane_index();
    if (column >= columns_) return 0;
    const float score = __ldg(scores_ + column);
    const uint32_t bits = score == 0.f ? 0 : __float_as_uint(score);
    return score != score ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
  }

  VSA_DEVICE int count_at_least(uint32_t threshold) const {
    int count = 0;
#pragma unroll
    for (int first = 0; first < kCachedWords; first += kWordsAtOnce) {
      if (first >= words()) break;
#pragma unroll
      for (int i = 0; i < kWordsAtOnce; ++i) count += cached_[first + i] >= threshold;
    }
    for (int word = kCachedWords; word < words(); ++word) count += rank(word) >= threshold;
    return __reduce_add_sync(kAllLanes, count);
  }

  VSA_DEVICE int words() const { return ceil_div(columns_, kWordBits); }

 private:
  static constexpr int kCachedWords = 48;
  static constexpr int kWordsAtOnce = 8;
  const float* scores_;
  int columns_;
  uint32_t cached_[kCachedWords];
};

__global__ void __launch_bounds__(kThreads)
    select_kernel(const float* scores, Matrices size, int topk, uint32_t* bits) {
  const int64_t index = global_warp_index();
  if (index >= int64_t{size.count} * size.rows) return;
  const int64_t padded_row =
      index / size.rows * pooled_tiling(size.rows).tiles * kTileRows + index % size.rows;
  const RankedRow row(scores + padded_row * pooled_tiling(size.columns).tiles * kTileRows,
                      size.columns);

  // Bisect, bit by bit, for the highest threshold that topk columns reach. Stop early at one
  // that exactly topk reach.
  uint32_t threshold = 0;
  int reached = INT_MAX;
  for (uint32_t bit = 1u << 31; bit != 0 && reached != topk; bit >>= 1) {
    const int count = row.count_at_least(threshold | bit);
    if (count >= topk) {
      threshold |= bit;
      reached = count;
    }
  }

  // Of the columns that tie at the threshold, the lowest fill the places that are left.
  int places = topk - (threshold == ~0u ? 0 : row.count_at_least(threshold + 1));
  const uint32_t lower_lanes = (1u << lane_index()) - 1;
  for (int word = 0; word < row.words(); ++word) {
    const uint32_t rank = row.rank(word);
    const uint32_t ties = __ballot_sync(kAllLanes, rank == threshold);
    const bool wins_tie = rank == threshold && __popc(ties & lower_lanes) < places;
    const uint32_t chosen = __ballot_sync(kAllLanes, rank > threshold || wins_tie);
    places -= __popc(ties);
    if (lane_index() == 0) bits[index * row.words() + word] = chosen;
  }
}

}  // namespace

void select_top_blocks(Shape shape, Rows pooled_q, Rows pooled_k, Matrices size, int topk,
                       float* scores, uint32_t* bits, cudaStream_t stream) {
  const int64_t tile_pairs =
      int64_t{size.count} * pooled_tiling(size.rows).tiles * pooled_tiling(size.columns).tiles;
  with_element_and_dim(shape, [&](auto element, auto dim) {
    launch(score_kernel<typename decltype(element)::type, decltype(dim)::value>, {tile_pairs},
           stream, shape, pooled_q, pooled_k, size, scores);
  });
  launch_warps(select_kernel, int64_t{size.count} * size.rows, stream, scores, size, topk, bits);
}

}  // namespace vsa
