// What a team needs to know of each query, laid out so that a thread reads it in few loads.
#pragma once

#include "attention/pipeline.cuh"
#include "wgmma/one_pass/borrowed.cuh"

namespace vsa::wgmma::one_pass {

constexpr int kHeadsWithStats = 2 * kLanes;  // those in progress, and those being surveyed

// Of one chunk. `shifts` and `dots` are as in ChunkStats.
struct alignas(16) QueryStats {
  using ByColumn = float4[4];  // for each thread of a row, where queries are columns
  ByColumn shifts, dots;
  float2 inverse_norms[kChunkRows / 2];  // of the output's gradient, for a thread's two rows

  // They lie past those of the two other kernels, which may be at work on another head.
  static VSA_DEVICE QueryStats* of(const Backward& args, const Head& head) {
    const int64_t chunks = args.queries.tiles * kWarps;
    ChunkStats* const theirs = reinterpret_cast<ChunkStats*>(args.row_stats);
    auto* const ours = reinterpret_cast<QueryStats*>(theirs + chunks * head_count(args));
    return ours + head.flat % kHeadsWithStats * chunks;
  }

  VSA_DEVICE void set(int row_in_chunk, float shift, float dot, float inverse_norm) {
    const int which = row_in_chunk / 8, row = row_in_chunk % 8;
    (&shifts[row / 2].x)[2 * which + row % 2] = shift;
    (&dots[row / 2].x)[2 * which + row % 2] = dot;
    (&inverse_norms[row].x)[which] = inverse_norm;
  }

  VSA_DEVICE float inverse_norm(int which) const {
    return (&inverse_norms[lane_index() / 4].x)[which];
  }

  // From shared memory.
  VSA_DEVICE float2 inverse_norms_of_thread() const {
    return load_now(inverse_norms[lane_index() / 4]);
  }
};

// One of a step's statistics, for the queries in this thread's columns.
struct PerColumn {
  float values[kWarps][4];

  VSA_DEVICE PerColumn(const QueryStats* chunks, QueryStats::ByColumn QueryStats::*which) {
#pragma unroll
    for (int chunk = 0; chunk < kWarps; ++chunk) {
      const float4 four = load_now((chunks[chunk].*which)[lane_index() % 4]);
      memcpy(values[chunk], &four, sizeof(four));
    }
  }

  VSA_DEVICE float of_element(int i) const { return values[i / 8][i / 4 % 2 * 2 + i % 2]; }
};

}  // namespace vsa::wgmma::one_pass
