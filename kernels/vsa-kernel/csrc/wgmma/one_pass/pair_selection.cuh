// Which queries selected a team's two tiles of keys: the first, the second, or both.
#pragma once

#include "wgmma/team/team.cuh"

namespace vsa::wgmma::one_pass {

using team::kMembers;

// A set of members, a bit for each.
enum Members { kNobody = 0, kFirst = 1, kSecond = 2, kBoth = 3 };

__host__ __device__ inline int pairs_in_head(const Backward& args) {
  return ceil_div(args.keys.tiles, kMembers);
}

class PairSelection {
 public:
  VSA_DEVICE PairSelection(const Backward& args, const Head& head, int pair) {
#pragma unroll
    for (int member = 0; member < kMembers; ++member) {
      const int tile = pair * kMembers + member;
      if (tile >= args.keys.tiles || valid_in_tile(args.keys, tile) == 0) continue;
      const int64_t row = (int64_t{head.flat} * args.keys.tiles + tile) >> args.keys.shift;
      rows_[member] = args.transposed.bits + row * args.transposed.words;
    }
  }

  // The blocks of one word that selected exactly these members.
  VSA_DEVICE uint32_t word(Members members, int index) const {
    const uint32_t first = rows_[0] ? __ldg(rows_[0] + index) : 0;
    const uint32_t second = rows_[1] ? __ldg(rows_[1] + index) : 0;
    return (members & kFirst ? first : ~first) & (members & kSecond ? second : ~second);
  }

 private:
  const uint32_t* rows_[kMembers] = {};
};

// A warp's walk over the chunks of those blocks. There is no shared memory left for a list.
template <Members kWho>
class Walk {
 public:
  static constexpr Members kMembersServed = kWho;

  // Moves to the next valid chunk, unless it stands at one.
  VSA_DEVICE bool finds_chunk(const Backward& args, const PairSelection& selection) {
    while (rows_left_ <= 0) {
      const uint32_t holders = __ballot_sync(kAllLanes, word_);
      if (holders) {
        const int holder = __ffs(holders) - 1;
        const int bit = __ffs(__shfl_sync(kAllLanes, word_, holder)) - 1;
        if (lane_index() == holder) word_ &= word_ - 1;
        const int block = (first_word_ + holder) * kWordBits + bit;
        rows_left_ = warp_uniform(valid_in_block(args.queries, block));
        row_ = block * kTileRows << args.queries.shift;
      } else {
        if (first_word_ + kWarpSize >= args.transposed.words) return false;
        first_word_ += kWarpSize;
        const int index = first_word_ + lane_index();
        word_ = index < args.transposed.words ? selection.word(kWho, index) : 0;
      }
    }
    return true;
  }

  VSA_DEVICE int row() const { return row_; }
  VSA_DEVICE int valid_rows() const { return min(rows_left_, kChunkRows); }

  VSA_DEVICE void leave_chunk() {
    row_ += kChunkRows;
    rows_left_ -= kChunkRows;
  }

 private:
  int first_word_ = -kWarpSize;
  uint32_t word_ = 0;  // each lane holds one, less the blocks that are done
  int row_ = 0, rows_left_ = 0;
};

}  // namespace vsa::wgmma::one_pass
