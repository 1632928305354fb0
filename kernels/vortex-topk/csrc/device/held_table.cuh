// The stretch of a window's page table that one part of the row needs, copied to shared memory
// during the search. That saves the writing a trip to memory, and its checks.
#pragma once

#include "device/stream.cuh"

namespace vortex_topk {

// Lives in shared memory.
class HeldTable {
 public:
  // Holds nothing unless there is a thread for each entry, and the table has them all.
  template <class Bits>
  TOPK_DEVICE void cover(const Row<Bits>& row, Part part) {
    const uint32_t first = (max(part.begin, row.skew) - row.skew) >> row.page_shift;
    const uint32_t last = (part.end - 1 - row.skew) >> row.page_shift;
    first_entry_ = first;
    entries_ = last < min(row.page_count, first + blockDim.x) ? last + 1 - first : 0;
  }

  TOPK_DEVICE bool is_held() const { return entries_; }

  template <class Bits>
  TOPK_DEVICE void start_copies(const Row<Bits>& row) {
    const uint32_t own = threadIdx.x;
    if (own < entries_) start_copy(pages_ + own, row.pages + first_entry_ + own);
  }

  // Every thread must have finished its copies, and passed a barrier since.
  template <class Bits, class F>
  TOPK_DEVICE void write(const Row<Bits>& row, uint32_t first_rank, uint32_t count,
                         F position_of) const {
    int32_t* const slots = row.out_pages + first_rank;
    int32_t* const positions = row.out_positions;
    const uint32_t shift = row.page_shift;
    __builtin_assume(__isGlobal(slots));
#pragma unroll 1
    for (uint32_t first = threadIdx.x; first < count; first += 2 * blockDim.x) {
      // A thread takes two at once. At the end it may take the same one twice.
      const uint32_t second = first + blockDim.x < count ? first + blockDim.x : first;
      const uint32_t a = position_of(first), b = position_of(second);
      const auto slot_of = [&](uint32_t position) {
        const uint32_t entry = position >> shift;
        return int32_t(position + ((pages_[entry - first_entry_] - entry) << shift));
      };
      const int32_t slot_a = slot_of(a), slot_b = slot_of(b);
      slots[first] = slot_a, slots[second] = slot_b;
      if (positions) positions[first_rank + first] = a, positions[first_rank + second] = b;
    }
  }

 private:
  uint32_t first_entry_;
  uint32_t entries_;
  int32_t pages_[kMaxThreads];
};

}  // namespace vortex_topk
