// A radix sort for more winners than one block holds. It needs no workspace: positions move between
// the two halves of each int64 index, and its notes lie where the values will go.
#include "device/launch.cuh"
#include "device/radix.cuh"
#include "device/winners.cuh"

namespace vortex_topk {

// One block's share of a row's winners, in one pass.
template <class Bits>
class SortPart {
 public:
  TOPK_DEVICE SortPart(const Problem& p, uint32_t parts, int pass)
      : row(locate_row<Task::values, Bits>(p, blockIdx.x / parts)),
        index(blockIdx.x % parts),
        infinity_(infinity_of<Bits>(p.format)),
        pass_(pass) {
    const uint32_t tile = blockDim.x * kSortItems;
    const uint32_t length = ceil_div(ceil_div(row.k, tile), parts) * tile;
    begin = min(index * length, row.k);
    end = begin + min(length, row.k - begin);
    char* const notes = reinterpret_cast<char*>(row.out_values);
    counts = reinterpret_cast<uint32_t*>(notes + reinterpret_cast<uintptr_t>(notes) % 4);
    digits_ = reinterpret_cast<uint8_t*>(counts + parts * kDigits);
    digit_pairs_ = reinterpret_cast<uint16_t*>(digits_ + round_up(row.k, 2u));
  }

  TOPK_DEVICE uint32_t& source(uint32_t rank) const { return half(rank, pass_ % 2); }
  TOPK_DEVICE uint32_t& target(uint32_t rank) const { return half(rank, 1 - pass_ % 2); }

  // This pass's digit, with the later ones above it.
  TOPK_DEVICE uint32_t digits_at(uint32_t position) const {
    return key_of(row.scores[position], infinity_) >> pass_ * kDigitBits;
  }

  // Each pass notes the next one's digit beside the positions, because reading the scores in the
  // order of the later passes is slow. In fp32, the second pass notes both that are left.
  TOPK_DEVICE uint32_t noted_digits(uint32_t rank) const {
    return sizeof(Bits) == 4 && pass_ == 2 ? digit_pairs_[rank] : digits_[rank];
  }

  TOPK_DEVICE void note_digits(uint32_t rank, uint32_t later) const {
    if (pass_ % 2 == 0) digits_[rank] = uint8_t(later);
    if (sizeof(Bits) == 4 && pass_ == 1) digit_pairs_[rank] = uint16_t(later);
  }

  const Row<Bits> row;
  const uint32_t index;
  uint32_t begin;
  uint32_t end;
  uint32_t* counts;  // of each digit, part by part

 private:
  TOPK_DEVICE uint32_t& half(uint32_t rank, int which) const {
    return reinterpret_cast<uint32_t*>(row.out_indices + rank)[which];
  }

  uint8_t* digits_;
  uint16_t* digit_pairs_;
  Bits infinity_;
  int pass_;
};

template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    count_digits_kernel(const __grid_constant__ Problem p, uint32_t parts, int pass) {
  __shared__ uint32_t counts[kDigits];
  if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  let_next_kernel_start();
  const SortPart<Bits> part(p, parts, pass);
#pragma unroll 1
  for (uint32_t first = part.begin; first < part.end; first += blockDim.x * kSortItems) {
    Items digits;
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t rank = min(first + item_slot(i), part.end - 1);
      digits[i] = pass ? part.noted_digits(rank) : part.source(rank);
    }
    if (pass == 0) {
#pragma unroll
      for (uint32_t& digit : digits) digit = part.digits_at(digit);
    }
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      if (first + item_slot(i) >= part.end) continue;
      increment_shared(shared_address(counts + digit_of(digits[i], 0)));
    }
  }
  __syncthreads();
  if (threadIdx.x < kDigits) part.counts[part.index * kDigits + threadIdx.x] = counts[threadIdx.x];
}

struct MoveShared {
  alignas(16) uint32_t next_ranks[kDigits];  // where the part's next winner of each digit goes
  uint32_t shifts[kDigits];                  // from a slot of the ordered tile to its rank
  RadixTile tile;
};

template <class Bits>
TOPK_DEVICE void find_first_ranks(const SortPart<Bits>& part, uint32_t parts, MoveShared& shared) {
  uint32_t* const totals = shared.tile.digit_counts;
  const uint32_t digit = threadIdx.x % kDigits;
  if (threadIdx.x < kDigits) totals[digit] = shared.next_ranks[digit] = 0;
  uint32_t total = 0, earlier = 0;
  const uint32_t team = threadIdx.x / kDigits, teams = blockDim.x / kDigits;
#pragma unroll 8
  for (uint32_t other = team < teams ? team : parts; other < parts; other += teams) {
    total += part.counts[other * kDigits + digit];
    if (other < part.index) earlier = total;
  }
  __syncthreads();
  atomicAdd(totals + digit, total);
  atomicAdd(shared.next_ranks + digit, earlier);
  __syncthreads();
  if (warp_index() == 0) add_digit_starts(totals, shared.next_ranks);
}

template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    move_by_digit_kernel(const __grid_constant__ Problem p, uint32_t parts, int pass) {
  extern __shared__ MoveShared move_shared[];
  MoveShared& shared = move_shared[0];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const SortPart<Bits> part(p, parts, pass);
  const bool reads_notes = pass >= sizeof(Bits) / 2;
  find_first_ranks(part, parts, shared);

#pragma unroll 1
  for (uint32_t first = part.begin; first < part.end; first += blockDim.x * kSortItems) {
    const uint32_t left = part.end - first;
    Items positions, digits, places;
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t rank = first + min(item_slot(i), left - 1);
      positions[i] = part.source(rank);
      if (reads_notes) digits[i] = part.noted_digits(rank);
    }
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      if (!reads_notes) digits[i] = part.digits_at(positions[i]);
      if (item_slot(i) >= left) digits[i] = kDigits - 1;
    }
    shared.tile.find_places(digits, 0, places);
    if (warp_index() == 0) {
      for (uint32_t digit = lane_index(); digit < kDigits; digit += kWarp) {
        shared.shifts[digit] = shared.next_ranks[digit] - shared.tile.words[digit];
        shared.next_ranks[digit] += shared.tile.digit_counts[digit];
      }
    }
    // Ordering the tile first turns scattered writes into runs.
    shared.tile.scatter(positions, places);
    shared.tile.scatter(digits, places);
#pragma unroll
    for (int i = 0; i < kSortItems; ++i) {
      const uint32_t rank = item_slot(i) + shared.shifts[digit_of(digits[i], 0)];
      // Scores that another stream changes between passes must not lead to writes out of bounds.
      if (item_slot(i) >= left || rank >= part.row.k) continue;
      part.target(rank) = positions[i];
      part.note_digits(rank, digits[i] >> kDigitBits);
    }
  }
}

template <class Bits>
__global__ void __launch_bounds__(kMaxThreads)
    write_sorted_kernel(const __grid_constant__ Problem p, uint32_t parts) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  const SortPart<Bits> part(p, parts, sizeof(Bits));
  write_winners<Task::values>(part.row, part.begin, part.end - part.begin,
                              [&](uint32_t i) { return part.source(part.begin + i); });
  // The notes may have run over a short row's padding.
  write_margin<Task::values>(p, part.row, part.index * blockDim.x + threadIdx.x,
                             parts * blockDim.x);
}

void launch_long_sort(const Problem& p, const Plan& plan, cudaStream_t stream) {
  const uint32_t parts = plan.sort_parts;
  const Grid grid = {int64_t(p.rows) * parts, plan.sort_threads, 0};
  Grid move_grid = grid;
  move_grid.shared_bytes = offsetof(MoveShared, tile) + radix_tile_bytes(grid.threads);
  with_bits(p.format, [&](auto bits) {
    using Bits = decltype(bits);
    for (int pass = 0; pass < int(sizeof(Bits)); ++pass) {
      launch(count_digits_kernel<Bits>, grid, plan, stream, p, parts, pass);
      launch(move_by_digit_kernel<Bits>, move_grid, plan, stream, p, parts, pass);
    }
    launch(write_sorted_kernel<Bits>, grid, plan, stream, p, parts);
  });
}

}  // namespace vortex_topk
