// What the engines' rings have in common. A ring streams the listed chunks of two tensors through
// stages in shared memory:
//   start()            begins on a newly built list
//   peek()             may tell that the next stage is there, while other work hides the delay
//   acquire(peeked)    waits for the next stage
//   zero_padding(step) in the tensors that weights multiply, since a weight of zero would not
//                      silence a NaN. Only for a step that has padding, once its scores are
//                      complete
//   release()          says that this warp's products on the oldest stage are complete, so that its
//                      slot can be refilled: at once, or in the next acquire (see Footprint)
//   finish_release()   in the forward pass, once the next products have started: refills that slot,
//                      which a partner may have had to release too
//
// There is no producer warp, which would take registers from those that multiply: every warp makes
// its share of the copies. A step has one barrier.
#pragma once

#include "attention/chunk_list.cuh"

namespace vsa {

// What a stage holds.
enum class Cargo {
  plain,           // a step's chunks of both tensors
  lagging_values,  // the second tensor's are those of the step before, so a list has one more stage
  with_stats,      // the rows are queries, and their statistics travel with them
};

// What the backward pass needs of a chunk's queries: see to_probabilities and to_score_gradients.
struct alignas(16) ChunkStats {
  using Numbers = float[kChunkRows];
  Numbers shifts, dots;
};

struct Stage {
  uint32_t first, second;  // shared addresses of the two tensors' chunks
  const ChunkStats* stats;
};

template <int kDim, int kStages, int kStepChunks, Cargo kCargo>
struct Stages {
  static_assert(kStages >= 2, "one stage is filled while another is read");
  static constexpr int kChunkBytes = TileLayout<kDim>::kChunkBytes;
  static constexpr bool kHasStats = kCargo == Cargo::with_stats;

  char chunks[kStages][2][kStepChunks][kChunkBytes];
  ChunkStats stats[kHasStats ? kStages : 1][kStepChunks];

  VSA_DEVICE uint32_t address(int slot, int tensor, int chunk) const {
    return shared_address(chunks) + ((2 * slot + tensor) * kStepChunks + chunk) * kChunkBytes;
  }

  VSA_DEVICE Stage in(int slot) const {
    return {address(slot, 0, 0), address(slot, 1, 0), stats[kHasStats ? slot : 0]};
  }
};

}  // namespace vsa
