// The portable engine: cp.async, ldmatrix and mma.sync. See attention/passes.cuh.
#pragma once

#include "attention/softmax.cuh"
#include "mma/ring.cuh"

namespace vsa::mma {

template <class T, int kHeadDim>
class Engine {
  using Layout = TileLayout<kHeadDim>;

 public:
  using Element = T;
  using Source = Rows;
  template <const Footprint& kFootprint, Cargo kCargo>
  using Ring = AsyncRing<kHeadDim, kFootprint, kCargo>;
  static constexpr int kDim = kHeadDim;
  static constexpr bool kIsAsynchronous = false;
  static constexpr bool kStaggersSweeps = false;  // it has no register to spare

  // The backward kernels hide their copies behind their first products.
  static constexpr Footprint kForward = {2, kDim == 64 ? 4 : 3, false};
  static constexpr Footprint kQueryGradient = {2, kDim == 64 ? 3 : 2, true};
  static constexpr Footprint kKeyGradient = {2, kDim == 64 ? 3 : 2, true};

  // All but the last slices of 16 columns in registers. Each thread parks its own part of those
  // in shared memory, or the keys' and values' gradients would spill.
  struct SplitTile {
    static constexpr int kParked = kDim == 64 ? 1 : 3, kHeld = kDim / 16 - kParked;
    struct Storage {
      uint4 slices[kParked][kThreads];
    };
    struct Parts {
      Operand<kDim> pairs;
      uint32_t parked;
    } operand;

    VSA_DEVICE SplitTile(Storage& storage, const Rows& rows, const OwnTile& own) {
      load_operand<kDim>(operand.pairs, rows, own);
      operand.parked = shared_address(&storage.slices[0][threadIdx.x]);
#pragma unroll
      for (int slice = 0; slice < kParked; ++slice) {
        const uint32_t* pairs = operand.pairs + 4 * (kHeld + slice);
        storage.slices[slice][threadIdx.x] = {pairs[0], pairs[1], pairs[2], pairs[3]};
      }
    }
  };

  // In registers as far as they go, because reading shared memory is what limits these kernels.
  using KeptQueries = TileInRegisters<kDim>;
  using KeptKeys = SplitTile;
  using KeptValues = TileInRegisters<kDim>;

  template <class Storage>
  static constexpr int kDynamicSharedBytes = 0;

  // Static, so the compiler holds it to 48 KB, at which two thread blocks fit on every GPU.
  template <class Storage>
  static VSA_DEVICE Storage& shared_storage() {
    __shared__ __align__(128) Storage storage;
    // An opaque address stays in a register. A known one is recomputed, slowly, in every step.
    const uint32_t address = warp_uniform(shared_address(&storage));
    return *static_cast<Storage*>(__cvta_shared_to_generic(address));
  }

  static Source describe(const Rows& rows, const Shape&, const Tiling&) { return rows; }

  VSA_DEVICE explicit Engine(const OwnTile& own) : idle_(warp_index() * kChunkRows >= own.valid) {
    const int lane = lane_index();
    rows_first_ = Layout::offset(lane % 16, lane / 16);
    columns_first_ = Layout::offset(lane / 16 * 8 + lane % 8, lane / 8 % 2);
    compute_once(rows_first_);
    compute_once(columns_first_);
  }

  // A warp whose own rows are all padding only helps with the copies.
  template <class AnyRing>
  VSA_DEVICE bool only_copies(AnyRing& ring) const {
    if (idle_) ring.pass_all_stages();
    return idle_;
  }

  template <int kCount>
  VSA_DEVICE void dot_rows(float (&scores)[kCount], const Operand<kDim>& a, uint32_t b) const {
#pragma unroll
    for (float& score : scores) score = 0.f;
#pragma unroll
    for (int slice = 0; slice < kDim / 16; ++slice) {
#pragma unroll
      for (int chunk = 0; chunk < kCount / 8; ++chunk) {
        uint32_t operand[4];
        load_matrices(operand, b + chunk * Layout::kChunkBytes + in_slice(columns_first_, slice));
        multiply_add<T>(scores + 8 * chunk, a + 4 * slice, operand);
        multiply_add<T>(scores + 8 * chunk + 4, a + 4 * slice, operand + 2);
      }
    }
  }

  template <int kCount>
  VSA_DEVICE void dot_rows(float (&scores)[kCount], const typename SplitTile::Parts& a,
                           uint32_t b) const {
    Operand<kDim> whole;
#pragma unroll
    for (int pair = 0; pair < 4 * SplitTile::kHeld; ++pair) whole[pair] = a.pairs[pair];
#pragma unroll
    for (int slice = 0; slice < SplitTile::kParked; ++slice) {
      load_16_bytes(whole + 4 * (SplitTile::kHeld + slice), a.parked + slice * kThreads * 16);
    }
    dot_rows(scores, whole, b);
  }

  template <int kPairs>
  VSA_DEVICE void add_weighted_rows(Accumulator<kDim>& sums, const uint32_t (&weights)[kPairs],
                                    uint32_t b) const {
#pragma unroll
    for (int chunk = 0; chunk < kPairs / 4; ++chunk) {
#pragma unroll
      for (int slice = 0; slice < kDim / 16; ++slice) {
        uint32_t operand[4];
        load_matrices_transposed(operand,
                                 b + chunk * Layout::kChunkBytes + in_slice(rows_first_, slice));
        multiply_add<T>(sums + 8 * slice, weights + 4 * chunk, operand);
        multiply_add<T>(sums + 8 * slice + 4, weights + 4 * chunk, operand + 2);
      }
    }
  }

  // mma.sync is synchronous.
  template <int kPending, class... Results>
  VSA_DEVICE void wait(Results&...) const {}

 private:
  // Under the swizzle, moving along a row of an atom is an exclusive or.
  static VSA_DEVICE uint32_t in_slice(uint32_t offset, int slice) {
    return (offset ^ (slice % 4 * 32)) + slice / 4 * Layout::kAtomBytes;
  }

  const bool idle_;
  // This lane's ldmatrix offsets into 16 columns of a chunk. The four 8x8 matrices come down the
  // rows first, or along the columns first.
  uint32_t rows_first_, columns_first_;
};

}  // namespace vsa::mma
