// The Hopper engine: bulk tensor copies and wgmma. It serves one warpgroup.
// See attention/passes.cuh.
#pragma once

#include "attention/softmax.cuh"
#include "wgmma/ring.cuh"

namespace vsa::wgmma {

// Kernels have no static shared memory, so this starts on an atom.
template <class Storage>
VSA_DEVICE Storage& dynamic_storage() {
  static_assert(sizeof(Storage) <= 227 * 1024);
  extern __shared__ __align__(1024) char dynamic_shared[];
  // An opaque address stays in a register. A known one is recomputed, slowly, in every step.
  const uint32_t address = warp_uniform(shared_address(dynamic_shared));
  return *static_cast<Storage*>(__cvta_shared_to_generic(address));
}

template <class T, int kHeadDim>
class Engine {
  using Layout = TileLayout<kHeadDim>;
  using Scores = Accumulator<kTileRows>;

 public:
  using Element = T;
  using Source = TensorMap;
  template <const Footprint& kFootprint, Cargo kCargo>
  using Ring = BulkRing<kHeadDim, kFootprint, kCargo>;
  static constexpr int kDim = kHeadDim;
  static constexpr bool kIsAsynchronous = true;
  static constexpr bool kStaggersSweeps = true;

  // At D = 64 the exp is the limit: pairs gain nothing, and the queries' gradient is faster with
  // three thread blocks than with the registers to run one step into the next.
  static constexpr Footprint kForward = {2, kDim == 64 ? 4 : 3, true, kDim == 128};
  static constexpr Footprint kQueryGradient = {3, kDim == 64 ? 3 : 2, kDim == 128};
  static constexpr Footprint kKeyGradient = {kDim == 64 ? 3 : 2, 2, true};

  template <class Storage>
  static constexpr int kDynamicSharedBytes = sizeof(Storage);

  template <class Storage>
  static VSA_DEVICE Storage& shared_storage() {
    static_assert(sizeof(Storage) <= 113 * 1024, "two thread blocks fit a multiprocessor");
    return dynamic_storage<Storage>();
  }

  static Source describe(const Rows& rows, const Shape& shape, const Tiling& tiling) {
    return map_tensor<kDim>(rows, shape, tiling);
  }

  // In shared memory, because whole steps of scores leave no registers for it.
  struct SharedTile {
    struct alignas(Layout::kAtomBytes) Storage {
      char bytes[Layout::kBytes];
    };
    uint32_t operand;

    VSA_DEVICE SharedTile(Storage& storage, const Rows& rows, const OwnTile& own)
        : operand(shared_address(&storage)) {
      load_shared_tile<kDim>(storage.bytes, rows, own);
      fence_async_proxy();
    }
  };

  // All but the last 16 columns in registers. With three thread blocks on a multiprocessor, the
  // products in flight can have 140 registers, and at D = 128 the forward pass's would take 144.
  struct SplitTile {
    static constexpr int kCoreBytes = 128;  // 8 rows of 8 columns
    struct alignas(kCoreBytes) Storage {
      uint32_t pairs[kTileRows / 8][2][kWarpSize];
    };
    struct Parts {
      Operand<kDim> pairs;
      uint32_t last_slice;
    } operand;

    VSA_DEVICE SplitTile(Storage& storage, const Rows& rows, const OwnTile& own) {
      load_operand<kDim>(operand.pairs, rows, own);
      operand.last_slice = shared_address(&storage);
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        auto& core = storage.pairs[fragment_row(pair % 2) / 8][pair / 2];
        core[lane_index()] = operand.pairs[kDim / 4 - 4 + pair];
      }
      fence_async_proxy();
    }
  };

  using KeptQueries = std::conditional_t<kDim == 64, TileInRegisters<kDim>, SplitTile>;
  using KeptKeys = std::conditional_t<kDim == 64, TileInRegisters<kDim>, SharedTile>;
  using KeptValues = KeptKeys;

  VSA_DEVICE explicit Engine(const OwnTile&) {}

  // The four warps multiply as one.
  template <class AnyRing>
  VSA_DEVICE bool only_copies(AnyRing&) const {
    return false;
  }

  template <int kCount>
  VSA_DEVICE void dot_rows(float (&scores)[kCount], const Operand<kDim>& a, uint32_t b) const {
    const Descriptor rows = descriptor(b);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kDim / 16; ++slice) {
      multiply<T, false>(scores, a + 4 * slice, rows.at(slice_offset(slice)), slice > 0);
    }
    commit_products();
  }

  VSA_DEVICE void dot_rows(Scores& scores, const typename SplitTile::Parts& a, uint32_t b) const {
    constexpr int kLast = kDim / 16 - 1, kCoreBytes = SplitTile::kCoreBytes;
    const Descriptor rows = descriptor(b);
    const Descriptor last(a.last_slice, kCoreBytes, 2 * kCoreBytes, Swizzle::none);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kLast; ++slice) {
      multiply<T, false>(scores, a.pairs + 4 * slice, rows.at(slice_offset(slice)), slice > 0);
    }
    multiply<T>(scores, last.at(0), rows.at(slice_offset(kLast)), true);
    commit_products();
  }

  VSA_DEVICE void dot_rows(Scores& scores, uint32_t a, uint32_t b) const {
    const Descriptor a_rows = descriptor(a), b_rows = descriptor(b);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kDim / 16; ++slice) {
      const uint32_t offset = slice_offset(slice);
      multiply<T>(scores, a_rows.at(offset), b_rows.at(offset), slice > 0);
    }
    commit_products();
  }

  template <int kPairs>
  VSA_DEVICE void add_weighted_rows(Accumulator<kDim>& sums, uint32_t (&weights)[kPairs],
                                    uint32_t b) const {
    const Descriptor rows = descriptor(b);
    pin(weights);
    pin(sums);
    begin_products();
#pragma unroll
    for (int chunk = 0; chunk < kPairs / 4; ++chunk) {
      multiply<T, true>(sums, weights + 4 * chunk, rows.at(chunk * Layout::kChunkBytes), true);
    }
    commit_products();
  }

  template <int kPending, class... Results>
  VSA_DEVICE void wait(Results&... results) const {
    wait_for_products<kPending>();
    (pin(results), ...);
  }

 private:
  // The same two offsets serve a tile whether it is read transposed or not.
  static VSA_DEVICE Descriptor descriptor(uint32_t tile) {
    return {tile, Layout::kAtomBytes, Layout::kEightRowsBytes, Swizzle::bytes_128};
  }

  // Where 16 columns start. The hardware applies the swizzle.
  static VSA_DEVICE uint32_t slice_offset(int slice) {
    return slice / 4 * Layout::kAtomBytes + slice % 4 * 32;
  }
};

}  // namespace vsa::wgmma
