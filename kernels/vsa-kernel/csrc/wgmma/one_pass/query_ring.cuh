// Streams queries, their outputs' gradients and their statistics to a team that keeps keys.
#pragma once

#include "attention/active_queries.cuh"
#include "wgmma/one_pass/pair_selection.cuh"
#include "wgmma/one_pass/query_stats.cuh"

namespace vsa::wgmma::one_pass {

using ValidQueries = team::ValidRows<uint32_t>;

class QueryRing {
  static constexpr int kStages = 3;
  using Layout = TileLayout<team::kDim>;
  using Slots = team::Slots<kStages>;

 public:
  // What a warp must know of a step.
  struct alignas(8) Label {
    static constexpr int kMembersShift = 5;  // into bits that a count of rows leaves free
    uint32_t word;
    int row;  // where the warp's chunk starts, or -1 for a filler

    VSA_DEVICE Members members() const { return Members(word >> kMembersShift & kBoth); }
    VSA_DEVICE ValidQueries valid() const { return {word & ~(kBoth << kMembersShift)}; }
  };

  struct Step {
    uint32_t queries, grad_out;
    const QueryStats* stats;
  };

  struct alignas(Layout::kAtomBytes) Tiles {
    char chunks[kStages][2][kWarps][Layout::kChunkBytes];
  };

  struct Storage {
    QueryStats stats[kStages][kWarps];
    Label labels[kStages][kWarps];  // for nobody at the end
    Slots::Storage slots;
  };

  VSA_DEVICE QueryRing(Tiles& tiles, Storage& storage)
      : tiles_(tiles), storage_(storage), slots_(storage.slots, 1) {}

  // The whole work of one loading warp. Steps for one member alternate, so that both stay busy.
  VSA_DEVICE void load(const Backward& args, const Head& head, const PairSelection& selection,
                       const TensorMap& queries, const TensorMap& grad_out) {
    const Tiling active = active_queries(args, head);
    const QueryStats* const stats = QueryStats::of(args, head);
    const auto take_step = [&](auto& walk) {
      if (!walk.finds_chunk(active)) return false;
      int rows[kWarps];
      uint32_t word = walk.kMembersServed << Label::kMembersShift;
#pragma unroll
      for (int chunk = 0; chunk < kWarps; ++chunk) {
        const bool exists = walk.finds_chunk(active);
        rows[chunk] = exists ? walk.row() : -1;
        word |= exists ? walk.valid_rows() << 8 * chunk : 0;
        walk.leave_chunk();
      }
      slots_.await_emptied();
      if (elect_one()) {
        const int slot = slots_.slot();
        const uint32_t full = slots_.filled();
#pragma unroll
        for (int chunk = 0; chunk < kWarps; ++chunk) {
          storage_.labels[slot][chunk] = {word, rows[chunk]};
        }
        arrive_expecting(full, sizeof(tiles_.chunks[0]) + sizeof(storage_.stats[0]));
#pragma unroll
        for (int chunk = 0; chunk < kWarps; ++chunk) {
          // A filler repeats the first chunk, since masked columns must still be finite.
          const unsigned row = max(rows[chunk], rows[0]);
          queries.copy_chunk(tiles_.chunks[slot][0][chunk], head, row, full);
          grad_out.copy_chunk(tiles_.chunks[slot][1][chunk], head, row, full);
          copy_range(shared_address(&storage_.stats[slot][chunk]), stats + row / kChunkRows,
                     sizeof(QueryStats), full);
        }
      }
      slots_.advance();
      return true;
    };

    for (Walk<kBoth> both(selection, args.transposed.words); take_step(both);) {
    }
    Walk<kFirst> first(selection, args.transposed.words);
    Walk<kSecond> second(selection, args.transposed.words);
    for (bool goes_on = true; goes_on;) {
      goes_on = take_step(first);
      goes_on |= take_step(second);
    }
    slots_.await_emptied();
    if (elect_one()) {
      for (Label& label : storage_.labels[slots_.slot()]) label = {};
      arrive(slots_.filled());
    }
  }

  VSA_DEVICE Label first_label(int chunk) const { return label_at(slots_, chunk); }

  // It is read early: shared memory answers slowly while the tensor cores are using it.
  VSA_DEVICE Label next_label(int chunk) const {
    Slots next = slots_;
    next.advance();
    return label_at(next, chunk);
  }

  VSA_DEVICE Step step() const {
    const auto& tensors = tiles_.chunks[slots_.slot()];
    return {shared_address(tensors[0]), shared_address(tensors[1]), storage_.stats[slots_.slot()]};
  }

  VSA_DEVICE void release() { slots_.release(); }

 private:
  VSA_DEVICE Label label_at(const Slots& slots, int chunk) const {
    slots.await_filled();
    return load_now(storage_.labels[slots.slot()][chunk]);
  }

  Tiles& tiles_;
  Storage& storage_;
  Slots slots_;
};

}  // namespace vsa::wgmma::one_pass
