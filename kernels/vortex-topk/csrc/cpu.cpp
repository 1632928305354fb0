// Selection on the CPU: bound the k-th key cheaply, gather the few scores within the bound, and
// radix-select among those. The loops over whole rows are plain enough for any compiler to
// vectorise.
#include "cpu.h"

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

namespace vortex_topk {
namespace {

constexpr size_t kChunk = 32;  // scores that are passed over with one test

template <class Bits>
class RowSelector {
 public:
  explicit RowSelector(Format format) : infinity_(infinity_of<Bits>(format)) {}

  // The winners' positions, by score or else by position.
  const uint32_t* select(const Row<Bits>& row, bool sorted) {
    gather(row, bound_for(row));
    keep_best(row.k);
    if (sorted) sort(row.k);
    return positions_.data();
  }

 private:
  // Keys are shifted to be signed, because baseline x86-64 has no unsigned vector comparison.
  using Key = std::make_signed_t<Bits>;
  static constexpr Key kWorst = std::numeric_limits<Key>::max();
  static constexpr Key kBest = std::numeric_limits<Key>::min();

  struct Cut {
    Key key;
    size_t ties;  // how many with that key win
  };

  // key_of(score) + kBest, in signed arithmetic.
  static Key signed_key(Bits score, Key infinity) {
    const Key magnitude = Key(score & kWorst), sign = Key(Key(score) >> (8 * sizeof(Key) - 1));
    const Key value = Key((magnitude ^ sign) - sign);
    return magnitude > infinity ? kBest : Key(~value);
  }

  static uint8_t digit_of(Key key, int shift) { return uint8_t(Bits(key ^ kBest) >> shift); }

  template <class T>
  static T* with_room(std::vector<T>& buffer, size_t size) {
    if (buffer.size() < size) buffer.resize(std::max(size, 2 * buffer.size()));
    return buffer.data();
  }

  // Each column's best is a different score, so at least k scores match the k-th best of those.
  Key bound_for(const Row<Bits>& row) {
    const size_t width = round_up<size_t>(2 * size_t(row.k), kChunk);
    if (row.count < 2 * width) return kWorst;
    Key* const best = with_room(keys_, width);
    const Key infinity = infinity_;
    std::fill_n(best, width, kWorst);
    for (size_t start = 0; start < row.count; start += width) {
      const Bits* const scores = row.scores + start;
      const size_t count = std::min(width, row.count - start);
      for (size_t i = 0; i < count; ++i) best[i] = lesser(best[i], signed_key(scores[i], infinity));
    }
    return find_cut(best, width, row.k).key;
  }

  void gather(const Row<Bits>& row, Key bound) {
    const Key infinity = infinity_;
    size_t gathered = 0;
    bool wants_ties = true;
    for (size_t start = 0; start < row.count; start += kChunk) {
      const size_t count = std::min(kChunk, row.count - start);
      Key chunk[kChunk], best = kWorst;
      for (size_t i = 0; i < count; ++i) {
        chunk[i] = signed_key(row.scores[start + i], infinity);
        best = lesser(best, chunk[i]);
      }
      if (best > bound) continue;
      Key* const keys = with_room(keys_, gathered + kChunk);
      uint32_t* const positions = with_room(positions_, gathered + kChunk);
      for (size_t i = 0; i < count; ++i) {
        keys[gathered] = chunk[i];
        positions[gathered] = uint32_t(start + i);
        gathered += chunk[i] <= bound;
      }
      // With k in hand, a later score that only equals the bound cannot win.
      if (wants_ties && gathered >= row.k) {
        if (bound == kBest) break;
        --bound;
        wants_ties = false;
      }
    }
    gathered_ = gathered;
  }

  Cut find_cut(const Key* keys, size_t count, size_t need) {
    Key* const rest = with_room(spare_keys_, count);
    for (int shift = 8 * sizeof(Key) - 8; shift >= 0 && count > 1; shift -= 8) {
      uint32_t bins[256] = {};
      for (size_t i = 0; i < count; ++i) ++bins[digit_of(keys[i], shift)];
      uint8_t digit = 0;
      while (bins[digit] < need) need -= bins[digit++];
      size_t kept = 0;
      for (size_t i = 0; i < count; ++i) {
        const Key key = keys[i];
        rest[kept] = key;
        kept += digit_of(key, shift) == digit;
      }
      keys = rest;
      count = kept;
    }
    return {keys[0], need};
  }

  void keep_best(size_t k) {
    if (gathered_ == k) return;
    Cut cut = find_cut(keys_.data(), gathered_, k);
    for (size_t i = 0, kept = 0; kept < k; ++i) {
      const Key key = keys_[i];
      const bool takes_tie = (key == cut.key) & (cut.ties > 0);
      keys_[kept] = key;
      positions_[kept] = positions_[i];
      cut.ties -= takes_tie;
      kept += (key < cut.key) | takes_tie;
    }
  }

  // Both sorts are stable, and the winners start in position order.
  void sort(size_t k) { k <= 24 ? insertion_sort(k) : radix_sort(k); }

  void insertion_sort(size_t k) {
    for (size_t i = 1; i < k; ++i) {
      for (size_t j = i; j > 0 && keys_[j] < keys_[j - 1]; --j) {
        std::swap(keys_[j], keys_[j - 1]);
        std::swap(positions_[j], positions_[j - 1]);
      }
    }
  }

  void radix_sort(size_t k) {
    for (int shift = 0; shift < int(8 * sizeof(Key)); shift += 8) {
      Key* const keys = with_room(spare_keys_, k);
      uint32_t* const positions = with_room(spare_positions_, k);
      uint32_t next[256] = {}, start = 0;
      for (size_t i = 0; i < k; ++i) ++next[digit_of(keys_[i], shift)];
      for (uint32_t& bin : next) start += std::exchange(bin, start);
      for (size_t i = 0; i < k; ++i) {
        const uint32_t place = next[digit_of(keys_[i], shift)]++;
        keys[place] = keys_[i];
        positions[place] = positions_[i];
      }
      keys_.swap(spare_keys_);
      positions_.swap(spare_positions_);
    }
  }

  Key infinity_;
  size_t gathered_ = 0;
  std::vector<Key> keys_, spare_keys_;
  std::vector<uint32_t> positions_, spare_positions_;
};

template <Task task, class Bits>
void select_rows(const Problem& p, int64_t first_row, int64_t end_row) {
  RowSelector<Bits> selector(p.format);
  for (int64_t index = first_row; index < end_row; ++index) {
    const Row<Bits> row = locate_row<task, Bits>(p, uint32_t(index));
    const uint32_t* positions = row.k ? selector.select(row, p.sorted) : nullptr;
    for (uint32_t rank = 0; rank < row.k; ++rank) write_winner<task>(row, rank, positions[rank]);
    write_margin<task>(p, row, 0, 1);
  }
}

}  // namespace

void select_rows_on_cpu(const Problem& p, int64_t first_row, int64_t end_row) {
  with_task(p.task, [&](auto tag) {
    with_bits(p.format, [&](auto bits) {
      select_rows<decltype(tag)::value, decltype(bits)>(p, first_row, end_row);
    });
  });
}

}  // namespace vortex_topk
