// A guess, from a sample of the row, at a key that a little more than k of its keys lie below.
#pragma once

#include "device/search.cuh"

namespace vortex_topk {

struct Guess {
  uint32_t best;  // of the sample
  uint32_t limit;
  bool is_plateau;  // many keys lie just below the limit, as those of a mask do
};

template <class Bits>
constexpr Guess kNoGuess = {0, kPadKey<Bits>, false};

// A thread takes one group from its share of the row. Its place there varies, so that the sample
// does not fall in step with a periodic row. The block's size must be a power of two.
template <class Bits>
TOPK_DEVICE Tile<Bits, 1> load_sample(const Problem& p, const Row<Bits>& row) {
  constexpr uint32_t kGoldenRatio = 0x9E3779B9;
  const uint32_t fraction =
      __funnelshift_r(threadIdx.x * kGoldenRatio, threadIdx.x, highest_bit(blockDim.x));
  const uint32_t group = __umulhi(fraction, (row.skew + row.count) / kGroup);
  Tile<Bits, 1> sample(row, (group - threadIdx.x) * kGroup);
  sample.load(p, row);
  return sample;
}

// Too tight a limit costs a second read, and too loose a one only some candidates. So half a group
// counts once, by its best: a row whose neighbours are alike then errs on the loose side. Where
// most groups are flat, as under a mask, that is far too loose. Every key counts there, with as
// much doubt as if each group were one key. Blocks that share a row come to the same guess. The
// bins must be clear, and end so.
template <class Bits>
TOPK_DEVICE Guess guess_limit(const Problem& p, const Row<Bits>& row, Tile<Bits, 1> sample,
                              Scratch& scratch) {
  const float expected = __fdividef(float(row.k * blockDim.x * kGroup), float(row.count));
  const auto with_doubt = [&](float weight) {
    return uint32_t(expected + 4 * expected * weight * rsqrtf(expected * weight) + 3 * weight);
  };
  uint32_t rank = with_doubt(1);
  if (rank >= 2 * blockDim.x) return kNoGuess<Bits>;
  sample.make_keys(p.format, row);
  const uint32_t keys[] = {sample.best_key_of_half(0), sample.best_key_of_half(1)};
  const bool is_flat = uniform(__syncthreads_count(keys[0] == keys[1])) > blockDim.x / 2;
  if (is_flat) rank = with_doubt(kGroup);
  const uint32_t best = spread_of_lanes<false>(min(keys[0], keys[1]), false, scratch).best;
  Search search = {best, shift_for_four_binades<Bits>(p.format), rank, 0};
  while (true) {
    const auto bin_of = [&](uint32_t key) {
      return key < search.base ? kWindowBins
                               : min((key - search.base) >> search.shift, kWindowBins);
    };
    if (is_flat) {
      sample.count(scratch.bins, kWindowBins, search.base, search.shift);
    } else {
#pragma unroll
      for (uint32_t key : keys) increment_shared(shared_address(scratch.bins + bin_of(key)));
    }
    __syncthreads();
    narrow<Bits, kWindowBins, false>(search, scratch.bins, nullptr, &scratch.search);
    __syncthreads();
    const Search next = scratch.search;
    // The whole of a bin with few keys is close enough.
    const uint32_t bin = bin_of(next.base), in_bin = scratch.bins[bin];
    const bool is_close = next.shift < search.shift && in_bin <= next.need + rank / 8;
    __syncthreads();
    clear_bins<kWindowBins>(scratch.bins);
    if (next.done() || (is_close && bin < kWindowBins)) {
      const uint32_t width = next.done() ? next.need > 0 : 1u << search.shift;
      return {best, next.base + min(width, kPadKey<Bits> - next.base),
              search.shift == 0 && in_bin > rank};
    }
    search = next;
    __syncthreads();
  }
}

// The first pass over the keys below the limit. It reaches as far beyond the sample's best again,
// or gives a plateau and the keys nearest to it a bin each.
template <class Bits>
TOPK_DEVICE Search search_below_limit(Guess guess, uint32_t k) {
  if (guess.is_plateau) return {guess.limit - min(guess.limit, kWindowBins), 0, k, 0};
  const uint32_t base = guess.best - min(guess.best, guess.limit - guess.best);
  return search_between(base, guess.limit, k);
}

}  // namespace vortex_topk
