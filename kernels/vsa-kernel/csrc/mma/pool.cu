// Sums over the valid tokens of each block: the means of the coarse branch, and the gradient of
// its gated output. One warp takes one block.
#include "attention/basics.cuh"

namespace vsa {
namespace {

// Eight adjacent columns of a row, in fp32.
template <class T>
struct Columns {
  float values[8] = {};

  static VSA_DEVICE Columns from(uint4 vector) {
    const uint32_t pairs[] = {vector.x, vector.y, vector.z, vector.w};
    Columns result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = unpack<T>(pairs[i]);
      result.values[2 * i] = pair.x;
      result.values[2 * i + 1] = pair.y;
    }
    return result;
  }

  VSA_DEVICE uint4 packed(float scale = 1.f) const {
    const auto pair = [&](int i) { return pack<T>(values[i] * scale, values[i + 1] * scale); };
    return {pair(0), pair(2), pair(4), pair(6)};
  }

  VSA_DEVICE void operator+=(const Columns& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] += other.values[i];
  }

  VSA_DEVICE Columns operator*(const Columns& other) const {
    Columns result;
#pragma unroll
    for (int i = 0; i < 8; ++i) result.values[i] = values[i] * other.values[i];
    return result;
  }
};

__host__ __device__ int pooled_rows(const Tiling& tiling) {
  return ceil_div(tiling.tiles >> tiling.shift, kTileRows) * kTileRows;
}

// A warp's block and a lane's place in it. Blocks past the last, which only pad the pooled
// tensor, have no rows. Pooled rows come in multiples of kWarps, so no warp is left over.
template <int kDim>
struct BlockLane {
  static constexpr int kLanesPerRow = kDim / 8;
  static constexpr int kRowsAtOnce = kWarpSize / kLanesPerRow;

  Head head;
  int block, rows, valid;
  int first_row = lane_index() / kLanesPerRow;

  VSA_DEVICE BlockLane(const Shape& shape, const Tiling& tiling)
      : head(global_warp_index() / pooled_rows(tiling), shape.heads),
        block(global_warp_index() % pooled_rows(tiling)),
        rows(block < tiling.tiles >> tiling.shift ? kTileRows << tiling.shift : 0),
        valid(rows ? valid_in_block(tiling, block) : 0) {}

  VSA_DEVICE uint4* pooled(const Rows& tensor) const { return vector(tensor, block); }

  VSA_DEVICE uint4* token(const Rows& tensor, int row) const {
    return vector(tensor, block * rows + row);
  }

  VSA_DEVICE uint4 load_or_zero(const Rows& tensor, int row) const {
    return row < valid ? __ldg(token(tensor, row)) : uint4{};
  }

  // Adds up the lanes' partial sums and writes the block's row.
  template <class T>
  VSA_DEVICE void store_total(const Rows& tensor, Columns<T> sum, float scale) const {
#pragma unroll
    for (int distance = kLanesPerRow; distance < kWarpSize; distance *= 2) {
#pragma unroll
      for (float& value : sum.values) value += __shfl_xor_sync(kAllLanes, value, distance);
    }
    if (first_row == 0) *pooled(tensor) = sum.packed(scale);
  }

 private:
  VSA_DEVICE uint4* vector(const Rows& tensor, int row) const {
    return head.row<uint4>(tensor, row) + lane_index() % kLanesPerRow;
  }
};

template <class T, int kDim>
__global__ void __launch_bounds__(kThreads)
    pool_kernel(Shape shape, Tiling tiling, Rows x, Rows means) {
  using Lane = BlockLane<kDim>;
  constexpr int kInFlight = 8;
  const Lane lane(shape, tiling);
  Columns<T> sum;
  for (int row = lane.first_row; row < lane.valid; row += kInFlight * Lane::kRowsAtOnce) {
    uint4 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      loaded[i] = lane.load_or_zero(x, row + i * Lane::kRowsAtOnce);
    }
#pragma unroll
    for (const uint4& vector : loaded) sum += Columns<T>::from(vector);
  }
  lane.store_total(means, sum, __frcp_rn(max(lane.valid, 1)));
}

// grad_gate = grad_out * coarse[block], and grad_coarse = the block's sum of grad_out * gate.
template <class T, int kDim>
__global__ void __launch_bounds__(kThreads)
    gate_backward_kernel(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                         Rows grad_coarse, Rows grad_gate) {
  using Lane = BlockLane<kDim>;
  constexpr int kInFlight = 4;
  const Lane lane(shape, tiling);
  const auto block_out = Columns<T>::from(*lane.pooled(coarse));
  const uint32_t ones = pack<T>(1.f, 1.f);
  Columns<T> sum;
  for (int row = lane.first_row; row < lane.rows; row += kInFlight * Lane::kRowsAtOnce) {
    uint4 grads[kInFlight], gates[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int token = row + i * Lane::kRowsAtOnce;
      grads[i] = lane.load_or_zero(grad_out, token);
      gates[i] = gate.data ? lane.load_or_zero(gate, token) : uint4{ones, ones, ones, ones};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const auto grad = Columns<T>::from(grads[i]);
      sum += grad * Columns<T>::from(gates[i]);
      if (grad_gate.data) {
        *lane.token(grad_gate, row + i * Lane::kRowsAtOnce) = (grad * block_out).packed();
      }
    }
  }
  lane.store_total(grad_coarse, sum, 1.f);
}

int64_t pooled_row_count(const Shape& shape, const Tiling& tiling) {
  return int64_t{shape.batch} * shape.heads * pooled_rows(tiling);
}

}  // namespace

void pool(Shape shape, Tiling tiling, Rows x, Rows means, cudaStream_t stream) {
  with_element_and_dim(shape, [&](auto element, auto dim) {
    launch_warps(pool_kernel<typename decltype(element)::type, decltype(dim)::value>,
                 pooled_row_count(shape, tiling), stream, shape, tiling, x, means);
  });
}

void gate_backward(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                   Rows grad_coarse, Rows grad_gate, cudaStream_t stream) {
  with_element_and_dim(shape, [&](auto element, auto dim) {
    launch_warps(gate_backward_kernel<typename decltype(element)::type, decltype(dim)::value>,
                 pooled_row_count(shape, tiling), stream, shape, tiling, grad_out, coarse, gate,
                 grad_coarse, grad_gate);
  });
}

}  // namespace vsa
