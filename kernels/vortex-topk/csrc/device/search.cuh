// The search for the k-th best key: count keys into bins, find the bin that holds it, look closer.
#pragma once

#include "device/tile.cuh"

namespace vortex_topk {

constexpr uint32_t kWindowBins = 512;

// While it runs, the key is the need-th best of those from `base` on, and the next pass has bins
// of 1 << shift keys. Once done, the winners are the keys below `base` and the first `need` equal
// to it. `ahead` counts the winners known to lie in earlier parts of a row that blocks share.
struct alignas(16) Search {
  static constexpr int kDone = -1;

  uint32_t base;
  int shift;
  uint32_t need;
  uint32_t ahead;

  TOPK_DEVICE bool done() const { return shift == kDone; }
};

// The ends of some set of keys.
struct alignas(8) Spread {
  uint32_t best;
  uint32_t worst;
};

// A block's static shared memory.
struct Scratch {
  alignas(16) uint32_t bins[kWindowBins + 4];  // with room for the spare bin
  Search search;
  Spread warp_spreads[kWarp];
  uint32_t warp_winners[kWarp];
};

template <uint32_t kBins>
constexpr int kBinBits = 1 + kBinBits<kBins / 2>;
template <>
inline constexpr int kBinBits<1> = 0;

// The shift at which kBins bins cover every key.
template <class Bits, uint32_t kBins>
constexpr int kWidestShift = 8 * sizeof(Bits) - kBinBits<kBins>;

template <class Bits>
TOPK_DEVICE bool needs_search(const Row<Bits>& row) {
  return row.k != 0 && row.k != row.count;
}

// For a row where everything wins or nothing does.
template <class Bits>
TOPK_DEVICE Search settled_search(const Row<Bits>& row, uint32_t first_slot) {
  const uint32_t ahead = first_slot - min(first_slot, row.skew);
  return {row.k ? kPadKey<Bits> : 0, Search::kDone, 0, ahead};
}

// There is one barrier inside.
template <bool kWithWorst>
TOPK_DEVICE Spread spread_in_block(Spread of_lane, Scratch& scratch) {
  const auto reduce = [](Spread own) {
    return Spread{warp_min(own.best), kWithWorst ? warp_max(own.worst) : 0};
  };
  const Spread in_warp = reduce(of_lane);
  if (lane_index() == 0) scratch.warp_spreads[warp_index()] = in_warp;
  __syncthreads();
  return reduce(scratch.warp_spreads[min(lane_index(), warp_count() - 1)]);
}

// The best key, and the worst among the best keys of each lane in the warps that the row fills.
template <bool kWithWorst>
TOPK_DEVICE Spread spread_of_lanes(uint32_t lane_best, bool warp_is_full, Scratch& scratch) {
  return spread_in_block<kWithWorst>({lane_best, warp_is_full ? lane_best : 0}, scratch);
}

// A pass with the narrowest bins that reach from one key to the other.
TOPK_DEVICE Search search_between(uint32_t best, uint32_t worst, uint32_t need) {
  const uint32_t widths = (worst - best) / kWindowBins;
  return {best, widths ? int(highest_bit(widths)) + 1 : 0, need, 0};
}

template <class Bits>
TOPK_DEVICE int shift_for_four_binades(Format format) {
  return sizeof(Bits) == 4 ? 16 : format == Format::fp16 ? 3 : 0;
}

// The k-th score is seldom under a sixteenth of the best, unless k is near half of the row. So the
// first pass covers just those four binades, with a bin for each bf16 value, and usually is the
// only one that bf16 needs.
template <class Bits>
TOPK_DEVICE Search search_below_best(uint32_t best_key, const Row<Bits>& row, Format format) {
  const bool deep = 8 * row.k > 3 * row.count;
  const int shift = deep ? kWidestShift<Bits, kWindowBins> : shift_for_four_binades<Bits>(format);
  return {best_key, shift, row.k, 0};
}

// With k full lanes, the k-th key is no worse than the worst of their bests. Keys beyond that can
// share one bin, where they cause no bank conflicts.
TOPK_DEVICE uint32_t first_spare_bin(Search search, Spread spread, uint32_t full_lanes) {
  const uint32_t last_bin = (spread.worst - spread.best) >> search.shift;
  return full_lanes >= search.need ? min(last_bin, kWindowBins - 1) + 1 : kWindowBins;
}

template <uint32_t kBins>
TOPK_DEVICE void clear_bins(uint32_t* bins) {
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < kBins / 4; i += blockDim.x) {
    reinterpret_cast<uint4*>(bins)[i] = {};
  }
}

TOPK_DEVICE uint32_t sum_of(uint4 v) { return v.x + v.y + v.z + v.w; }

TOPK_DEVICE void add_to(uint4& sum, uint4 v) {
  sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
}

// A place in a pass's counts: a bin, how many keys it has, and how many lie in the bins before it.
struct Bin {
  uint32_t index;
  uint32_t count;
  uint32_t before;
};

// `earlier` is the same bin, counted over the earlier parts of the row.
template <class Bits, uint32_t kBins>
TOPK_DEVICE Search search_within(Search search, Bin bin, Bin earlier) {
  const uint32_t base = search.base + (bin.index << search.shift);
  const uint32_t need = search.need - bin.before, ahead = search.ahead + earlier.before;
  if (bin.index == kBins) return {base, kWidestShift<Bits, kBins>, need, ahead};
  if (search.shift == 0) {
    const uint32_t ties_ahead = min(need, earlier.count);
    return {base, Search::kDone, need - ties_ahead, ahead + ties_ahead};
  }
  if (bin.count == need) {
    // The whole bin wins, so the order inside it does not matter.
    const uint32_t width = min(1u << search.shift, kPadKey<Bits> - base);
    return {base + width, Search::kDone, 0, ahead + earlier.count};
  }
  return {base, max(search.shift - kBinBits<kBins>, 0), need, ahead};
}

// A sweep is 128 bins, four to a lane.
template <uint32_t kBins>
struct Sweep {
  static constexpr uint32_t kCount = kBins / (4 * kWarp);

  uint32_t first;
  uint32_t counts[4];
  uint32_t before;
  uint32_t through;

  TOPK_DEVICE Sweep(const uint32_t* bins, uint32_t sweep) {
    const uint4* vectors = reinterpret_cast<const uint4*>(bins) + lane_index();
    const uint4 own = vectors[sweep * kWarp];
    uint32_t in_earlier_sweeps = 0;
#pragma unroll
    for (uint32_t s = 0; s + 1 < kCount; ++s) {
      if (s < sweep) in_earlier_sweeps += sum_of(vectors[s * kWarp]);
    }
    first = 4 * (sweep * kWarp + lane_index());
    counts[0] = own.x, counts[1] = own.y, counts[2] = own.z, counts[3] = own.w;
    through = warp_inclusive_sum(sum_of(own)) + warp_sum(in_earlier_sweeps);
    before = through - sum_of(own);
  }

  // The first of this lane's bins to satisfy is_reached, or else the one after them.
  template <class F>
  TOPK_DEVICE Bin find(F is_reached) const {
    Bin found = {first + 4, 0, through};
    uint32_t running = through;
#pragma unroll
    for (int i = 3; i >= 0; --i) {
      const Bin bin = {first + i, counts[i], running - counts[i]};
      if (is_reached(bin.index, running)) found = bin;
      running = bin.before;
    }
    return found;
  }
};

// Reads a pass's counts, a sweep to a warp, and stores the next search. In a shared row, `earlier`
// has the counts of the parts before this block's.
template <class Bits, uint32_t kBins, bool kShared>
TOPK_DEVICE void narrow(Search search, const uint32_t* counts, const uint32_t* earlier,
                        Search* next, uint32_t warp = uniform_warp_index()) {
#pragma unroll 1
  for (uint32_t s = warp; s < Sweep<kBins>::kCount; s += warp_count()) {
    const Sweep<kBins> sweep(counts, s);
    const bool reaches_key = search.need <= sweep.through;
    const Bin bin = sweep.find([&](uint32_t, uint32_t through) { return search.need <= through; });
    Bin earlier_bin = {};
    if constexpr (kShared) {
      earlier_bin =
          Sweep<kBins>(earlier, s).find([&](uint32_t i, uint32_t) { return i == bin.index; });
    }
    // When the bins hold too few keys, the last lane reports the miss.
    if (sweep.before < search.need && (reaches_key || sweep.first == kBins - 4)) {
      *next = search_within<Bits, kBins>(search, bin, earlier_bin);
    }
    if (__any_sync(kAllLanes, reaches_key)) return;
  }
}

// Runs passes in one block until the search is done. The bins must be clear, and count_keys(search)
// must fill them.
template <class Bits, uint32_t kBins, class F>
TOPK_DEVICE Search finish_search(Search search, Scratch& scratch, F count_keys) {
  const uint32_t warp = uniform_warp_index();
  while (true) {
    count_keys(search);
    __syncthreads();
    narrow<Bits, kBins, false>(search, scratch.bins, nullptr, &scratch.search, warp);
    __syncthreads();
    search = scratch.search;
    if (search.done()) return search;
    clear_bins<kBins>(scratch.bins);
    __syncthreads();
  }
}

// The whole search of a row that one tile holds. The bins must have been cleared.
template <class Bits, int kGroups>
TOPK_DEVICE Search search_tile(const Problem& p, const Row<Bits>& row,
                               const Tile<Bits, kGroups>& tile, Scratch& scratch) {
  if (!needs_search(row)) return settled_search(row, 0);
  const Spread spread =
      spread_of_lanes<kGroups == kMaxGroups>(tile.best_key(), tile.warp_is_full(), scratch);
  const Search first = search_below_best(spread.best, row, p.format);
  // Lanes with fewer scores give too loose a bound to be worth finding.
  const uint32_t full_lanes = (row.skew + row.count) / (kWarp * tile.kSlotsPerThread) * kWarp;
  uint32_t spare_bin =
      kGroups == kMaxGroups ? first_spare_bin(first, spread, full_lanes) : kWindowBins;
  return finish_search<Bits, kWindowBins>(first, scratch, [&](Search pass) {
    tile.count(scratch.bins, spare_bin, pass.base, pass.shift);
    spare_bin = kWindowBins;
  });
}

}  // namespace vortex_topk
