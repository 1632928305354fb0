// Streams keys and values to a team that keeps two tiles of one large block of queries.
//
// A stage holds one step's values and the next step's keys, so a list has one more stage than
// steps. A Cargo owns the stages, and says what a chunk is:
//   kKeyBytes, kValueBytes
//   copy_keys(head, row, slot, chunk, barrier), and copy_values likewise
#pragma once

#include "wgmma/team/team.cuh"

namespace vsa::wgmma::team {

constexpr int kStepChunks = 8;
using KeyList = ChunkList<kStepChunks>;

// A team takes every gridDim.x-th pair of tiles, so that its loader can run ahead into the next.
struct Pairs {
  const Forward& args;

  __host__ __device__ int per_head() const { return args.queries.tiles / kMembers; }

  __host__ __device__ int64_t count() const {
    return int64_t{args.shape.batch} * args.shape.heads * per_head();
  }

  VSA_DEVICE OwnTile tile(int pair, int member) const {
    const Head head(pair / per_head(), args.shape.heads);
    return {head, args.queries, pair % per_head() * kMembers + member};
  }
};

template <class Storage>
Grid grid_for(const Forward& args) {
  // With one team for each multiprocessor, another kernel that held a few would double the time.
  const int most_teams = 4 * kernels::device_limits(current_device()).multiprocessors;
  return {std::min<int64_t>(Pairs{args}.count(), most_teams), sizeof(Storage), kTeamThreads};
}

template <int kStages>
class KeyRing {
  static constexpr int kChunksInWarp = kStepChunks / kWarps;

 public:
  struct Storage {
    ValidKeys valid[kStages];
    typename Slots<kStages>::Storage slots;
    KeyList::Storage list;
  };

  VSA_DEVICE explicit KeyRing(Storage& storage) : storage_(storage), slots_(storage.slots) {}

  // The loader's whole work.
  template <class Cargo>
  VSA_DEVICE void load(const Forward& args, const Cargo& cargo) {
    const Pairs pairs = {args};
    const int first_chunk = warp_index() * kChunksInWarp;
    for (int pair = blockIdx.x; pair < pairs.count(); pair += gridDim.x) {
      const OwnTile own = pairs.tile(pair, 0);
      KeyList list(storage_.list, args.selection, args.queries, own);
      Share last = {};
      while (list.next(args.keys)) {
        for (int step = 0; step < list.steps(); ++step) {
          Share next = {true};
#pragma unroll
          for (int i = 0; i < kChunksInWarp; ++i) {
            next.rows[i] = list.first_row(list.entry(step, first_chunk + i));
            next.valid[i] = list.valid_rows(step, first_chunk + i);
          }
          fill(cargo, own.head, first_chunk, next, last);
          last = next;
        }
      }
      fill(cargo, own.head, first_chunk, {}, last);
    }
  }

  VSA_DEVICE ValidKeys acquire() const {
    slots_.await_filled();
    return storage_.valid[slots_.slot()];
  }

  // For a member whose tile is all padding.
  VSA_DEVICE void skip_to_end() {
    while (!acquire().is_end()) release();
  }

  VSA_DEVICE int slot() const { return slots_.slot(); }
  VSA_DEVICE void release() { slots_.release(); }

 private:
  // A loading warp's chunks of a step.
  struct Share {
    bool exists;
    int rows[kChunksInWarp];
    uint8_t valid[kChunksInWarp];
  };

  template <class Cargo>
  VSA_DEVICE void fill(const Cargo& cargo, const Head& head, int first_chunk, const Share& keys,
                       const Share& values) {
    slots_.await_emptied();
    if (elect_one()) {
      const int slot = slots_.slot();
      const uint32_t full = slots_.filled();
      uint8_t* const valid = reinterpret_cast<uint8_t*>(storage_.valid + slot) + first_chunk;
#pragma unroll
      for (int i = 0; i < kChunksInWarp; ++i) valid[i] = keys.valid[i];
      arrive_expecting(full, kChunksInWarp * (keys.exists * Cargo::kKeyBytes +
                                              values.exists * Cargo::kValueBytes));
#pragma unroll
      for (int i = 0; i < kChunksInWarp; ++i) {
        if (keys.exists) cargo.copy_keys(head, keys.rows[i], slot, first_chunk + i, full);
        if (values.exists) cargo.copy_values(head, values.rows[i], slot, first_chunk + i, full);
      }
    }
    slots_.advance();
  }

  Storage& storage_;
  Slots<kStages> slots_;
};

}  // namespace vsa::wgmma::team
