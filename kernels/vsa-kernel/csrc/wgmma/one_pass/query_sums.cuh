// A member's work on the queries' gradient: half of its columns, from both members' keys.
//
// The members exchange the scores' gradients through shared memory. Each multiplies those of the
// step before, so that neither waits for the other.
#pragma once

#include "wgmma/one_pass/borrowed.cuh"
#include "wgmma/one_pass/pair_selection.cuh"

namespace vsa::wgmma::one_pass {

template <class T>
class QuerySums {
  using Keys = TileLayout<kDim>;
  using Square = TileLayout<kTileRows>;

 public:
  using Part = Accumulator<kHalfColumns>;

  struct alignas(Square::kAtomBytes) Tiles {
    char score_gradients[2][kMembers][Square::kBytes];
    ChunkSums outgoing[kMembers][kWarps];
  };

  // `exchange` counts the warps of both members. It completes once a step, when each has written
  // that step's gradients and has read those of the step before.
  VSA_DEVICE QuerySums(Tiles& tiles, uint32_t exchange, uint32_t both_keys, int member,
                       const SumMaps& maps, float head_scale)
      : tiles_(tiles), exchange_(exchange), both_keys_(both_keys), member_(member),
        map_(maps.halves + member), head_scale_(head_scale) {}

  VSA_DEVICE int chunk() const { return chunk_; }

  VSA_DEVICE void await_partner() const { wait_within_block(exchange_, parity_ ^ 1); }

  // Call it after a wait for products. Just before one, its fence crashes ptxas 12.8 and 12.9.
  VSA_DEVICE void tell_partner() {
    fence_async_proxy();
    __syncwarp();
    if (elect_one()) arrive(exchange_);
    parity_ ^= 1;
  }

  VSA_DEVICE void share(const Operand<kTileRows>& gradients) const {
    const uint32_t row = shared_address(tiles_.score_gradients[parity_][member_]) +
                         Square::offset(chunk_ * kChunkRows + lane_index() % 16, lane_index() / 16);
#pragma unroll
    for (int slice = 0; slice < kWarps; ++slice) {
      store_square(row ^ slice * 32, gradients + 4 * slice);
    }
  }

  // Before the first step this multiplies whatever is there, and `add` drops it.
  VSA_DEVICE void start(Part& part) const {
    if (members_ == kBoth) {
      start<kMembers>(part, 0);
    } else {
      start<1>(part, members_ == kSecond);
    }
  }

  VSA_DEVICE void add(const Part& part) const {
    const float scales[] = {inverse_norms_.x * head_scale_, inverse_norms_.y * head_scale_};
    const auto fixed = [&](int i) { return __float2int_rn(part[i] * scales[i / 2 % 2]); };
    auto& outgoing = tiles_.outgoing[member_][chunk_];
    wait_for_boxes();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kHalfColumns / 2; i += 4) {
      outgoing.vectors[i / 4][lane_index()] = {fixed(i), fixed(i + 1), fixed(i + 2), fixed(i + 3)};
    }
    fence_async_proxy();
    __syncwarp();
    const int row = warp_uniform(row_);
    if (row >= 0 && elect_one()) add_box(map_, row, shared_address(&outgoing));
  }

  // Notes the step that has just been taken.
  VSA_DEVICE void follow(Members members, int row, float2 inverse_norms) {
    members_ = members;
    row_ = row;
    inverse_norms_ = inverse_norms;
  }

 private:
  template <int kTiles>
  VSA_DEVICE void start(Part& part, int first) const {
    const Descriptor a(shared_address(tiles_.score_gradients[parity_ ^ 1][first]),
                       Square::kAtomBytes, Square::kEightRowsBytes, Swizzle::bytes_128);
    const Descriptor b(both_keys_ + first * Keys::kBytes + member_ * Keys::kAtomBytes,
                       Keys::kAtomBytes, Keys::kEightRowsBytes, Swizzle::bytes_128);
    begin_products();
#pragma unroll
    for (int i = 0; i < kTiles * kWarps; ++i) {
      multiply<T, true>(part, a.at(i * Square::kChunkBytes), b.at(i * Keys::kChunkBytes), i > 0);
    }
    commit_products();
  }

  Tiles& tiles_;
  const uint32_t exchange_, both_keys_;
  const int member_;
  const int chunk_ = warp_uniform(thread_in_group() / kWarpSize);
  const CUtensorMap* const map_;
  const float head_scale_;
  uint32_t parity_ = 0;
  Members members_ = kNobody;
  int row_ = -1;  // negative where there is nothing to add
  float2 inverse_norms_ = {};
};

}  // namespace vsa::wgmma::one_pass
