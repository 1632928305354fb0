// A row as the sieve leaves it: its first chunk, the best k of the middle, and its last, end to
// end. Keeping the ends, which may be partly filled, keeps the skew and leaves no gap inside. A
// list of chunks numbers the first -1, because the selection among the middle ones starts at 0.
#pragma once

#include "device/intrinsics.cuh"

namespace vortex_topk {

template <class Bits>
TOPK_DEVICE uint32_t chunks_in(const Problem& p, const Row<Bits>& row) {
  return row.count ? ((row.skew + row.count - 1) >> p.chunk_shift) + 1 : 0;
}

template <class Bits>
TOPK_DEVICE Row<Bits> sieved_row(const Problem& p, Row<Bits> row, uint32_t index) {
  const uint32_t kept = uint32_t(p.k) + kEndChunks, all = chunks_in(p, row);
  if (p.chunks && all > kept) {
    row.chunks = p.chunks + size_t(index) * kept;
    row.count -= (all - kept) << p.chunk_shift;
  }
  return row;
}

template <class Bits>
TOPK_DEVICE uint32_t real_slot(const Problem& p, const Row<Bits>& row, uint32_t slot) {
  if (!row.chunks) return slot;
  const uint32_t place = slot >> p.chunk_shift;
  return slot + ((row.chunks[place] + 1 - place) << p.chunk_shift);
}

}  // namespace vortex_topk
