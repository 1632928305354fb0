// Which queries selected a team's two tiles of keys: the first, the second, or both.
#pragma once

#include "wgmma/one_pass/pairing.cuh"

namespace vsa::wgmma::one_pass {

// A set of members, a bit for each.
enum Members { kNobody = 0, kFirst = 1, kSecond = 2, kBoth = 3 };

class PairSelection {
 public:
  VSA_DEVICE PairSelection(const Backward& args, const Head& head, Pairing pairing, int pair) {
#pragma unroll
    for (int member = 0; member < kMembers; ++member) {
      const int tile = pairing.tile(pair, member);
      if (tile >= args.keys.tiles || valid_in_tile(args.keys, tile) == 0) continue;
      rows_[member] = selection_row(args.transposed, args.keys, head, tile);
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

// A warp's walk over the chunks of those blocks. There is no shared memory left for a list, so
// each lane holds two words of the selection.
template <Members kWho>
class Walk {
 public:
  static constexpr Members kMembersServed = kWho;

  VSA_DEVICE Walk(const PairSelection& selection, int words) {
    const auto word = [&](int index) { return index < words ? selection.word(kWho, index) : 0; };
    blocks_ = word(2 * lane_index()) | uint64_t{word(2 * lane_index() + 1)} << kWordBits;
  }

  // Moves to the next valid chunk, unless it stands at one.
  VSA_DEVICE bool finds_chunk(const Tiling& queries) {
    while (rows_left_ <= 0) {
      const uint32_t holders = __ballot_sync(kAllLanes, blocks_ != 0);
      if (!holders) return false;
      const int holder = __ffs(holders) - 1;
      const int bit = __shfl_sync(kAllLanes, __ffsll(blocks_) - 1, holder);
      const int block = holder * 2 * kWordBits + bit;
      if (lane_index() == holder) blocks_ &= blocks_ - 1;
      rows_left_ = warp_uniform(valid_in_block(queries, block));
      row_ = block * kTileRows << queries.shift;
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
  uint64_t blocks_;  // less those that are done
  int row_ = 0, rows_left_ = 0;
};

}  // namespace vsa::wgmma::one_pass
