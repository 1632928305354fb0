// What the host code hands to the kernels, and the functions that launch them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace vsa {

// The kernels work on tiles of 64 tokens. A block of the public API is 1, 2 or 4 tiles.
constexpr int kTileRows = 64;
constexpr int kWordBits = 32;

enum class Dtype { bfloat16, float16 };

// A [batch, head, row, dim] tensor of 16-bit floats whose rows are dense and 16-byte aligned.
// Strides count elements. `data` is null for an optional tensor that is absent.
struct Rows {
  void* data;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t row_stride;
};

// How a sequence is cut into blocks, and which of its tokens are valid.
struct Tiling {
  const int* sizes;  // valid tokens of each block; if null, the first `valid_rows` are valid
  int valid_rows;
  int tiles;
  int shift;  // log2 of the tiles in a block
};

// A bit matrix [batch * head, block, words]: which blocks of the other side a block meets.
// Null `bits` stands for all of them.
struct Selection {
  const uint32_t* bits;
  int words;
};

struct Shape {
  Dtype dtype;
  int batch;
  int heads;
  int dim;
};

struct Attention {
  Shape shape;
  Tiling queries, keys;
  Rows q, k, v;
  Selection selection;
};

// out = attention + coarse[block] * gate, and fine = attention. The last three are optional.
struct Forward : Attention {
  float* lse;
  Rows out, coarse, gate, fine;
};

// The optional `pooled_*` are gradients of the block means, to be spread over the valid tokens.
struct Backward : Attention {
  Selection transposed;
  const float* lse;
  float2* row_stats;  // scratch, one entry for each query
  Rows fine, grad_out;
  Rows grad_q, grad_k, grad_v;
  Rows pooled_grad_q, pooled_grad_k, pooled_grad_v;
};

// Bool [batch, head, row, column] with any strides.
struct BlockMap {
  const uint8_t* data;
  int heads;
  int64_t strides[4];
};

// Sizes of `count` matrices.
struct Matrices {
  int count;
  int rows;
  int columns;
};

namespace wgmma {
void forward(const Forward& args, cudaStream_t stream);
void backward(const Backward& args, cudaStream_t stream);
}  // namespace wgmma

namespace mma {
void forward(const Forward& args, cudaStream_t stream);
void backward(const Backward& args, cudaStream_t stream);
}  // namespace mma

// The rest is compiled in the mma group and serves both backends.

// Pooled tensors have one row a block, and zero rows up to a whole number of tiles.
void pool(Shape shape, Tiling tiling, Rows x, Rows means, cudaStream_t stream);
void gate_backward(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                   Rows grad_coarse, Rows grad_gate, cudaStream_t stream);

// `scores` is scratch with both sides rounded up to whole tiles.
void select_top_blocks(Shape shape, Rows pooled_q, Rows pooled_k, Matrices size, int topk,
                       float* scores, uint32_t* bits, cudaStream_t stream);

void pack_map(BlockMap map, Matrices size, uint32_t* bits, cudaStream_t stream);
void pack_indices(const int* indices, const int* counts, int capacity, Matrices size,
                  uint32_t* bits, cudaStream_t stream);
void transpose_bits(const uint32_t* bits, Matrices size, uint32_t* transposed,
                    cudaStream_t stream);

}  // namespace vsa
