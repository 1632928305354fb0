// What the host code hands to the kernels, and the functions that launch them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace vsa {

// The kernels work on tiles of 64 tokens. A block of the public API is 1, 2 or 4 tiles.
constexpr int kTileRows = 64;
constexpr int kWordBits = 32;

// `untyped` is for kernels that only move rows, or read none.
enum class Dtype { untyped, bfloat16, float16 };

// A [batch, head, row, dim] tensor whose rows are dense and 16-byte aligned. Strides count 16-bit
// units. `data` is null for an optional tensor that is absent.
struct Rows {
  void* data;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t row_stride;
  // Set if the tensor is in raster order, and so has no padding: the row that holds each token of
  // the tiled sequence, or -1 for padding. Tensors that an attention kernel streams are tiled.
  const int64_t* order;
  int length;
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
  const int* only_heads;  // [batch * head]; if set, heads with a zero are left untouched
  int blocks_at_once;     // on the GPU, which the launch fills in
};

// out = attention + coarse[block] * gate, and fine = attention. The last three are optional.
// `lse` is in the units of the unscaled scores, so that it holds a row's largest score exactly.
struct Forward : Attention {
  float* lse;
  Rows out, coarse, gate, fine;
  int* seats;  // scratch, one entry for each row of the selection: see GridOrder
};

// What quantising finds out about a head's channels. See wgmma/eight_bit/scales.cuh.
struct alignas(16) HeadScales {
  using Channels = float[128];
  struct Limits {
    Channels guessed;  // from a sample
    Channels found;    // the same, or the true peak where that is larger
  };

  Channels key_centre;  // what was subtracted from every key
  Channels query_peaks;
  Limits keys, values;
  Channels query_factors;
  Channels value_limits;  // what FP8's largest number stands for
  int loud_tokens;
};

// The keys and values in 8 bits, at a head dimension of 128. See wgmma/eight_bit/format.cuh.
struct Quantised {
  uint8_t *keys, *values;  // one entry for each element of the tiled sequence
  float* key_scales;       // one for four keys
  uint16_t* loud;          // a bit for each token: whether its value was clipped
  HeadScales* scales;      // [batch * head]
};

// The optional `means` are as `pool` gives them.
struct Quantising {
  Shape shape;
  Tiling queries, keys;
  Rows q, k, v, k_means, v_means;
};

// The optional `pooled_*` are fp32 gradients of the block means, to spread over the valid tokens.
struct Backward : Attention {
  Selection transposed;
  const float* lse;
  float* row_stats;     // scratch, two entries for each query
  int* has_large_rows;  // scratch that starts as zeros, one entry for each head
  // Optional scratch that starts as zeros, [batch * head, block]: see attention/active_queries.cuh.
  int* active_sizes;
  Rows fine, grad_out;
  Rows grad_q, grad_k, grad_v;
  Rows pooled_grad_q, pooled_grad_k, pooled_grad_v;
  bool writes_fp32;  // the gradients are such pooled ones
};

// The queries, keys and values in one launch, which spares the host's time. The last two are
// optional, as is `tiled`, which receives a copy of x.
struct Poolings {
  struct {
    Tiling tiling;
    Rows x, means, tiled;
  } of[3];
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

// A selection as lists of parts, which are whole blocks or their halves. Empty parts are left out.
struct Lists {
  int shift;  // log2 of the tiles in a part
  int capacity;
  int* indices;  // [batch * head, query part, capacity]
  int* counts;   // [batch * head, query part]
  int* sizes;    // valid tokens of each key part
};

// converted = lse * factor, or `absent` for a row without keys.
struct LseConversion {
  const float* lse;
  float* converted;
  float factor, absent;
  float largest;  // an lse past this makes its head suspect
};

// Dense [row, dim] factors.
struct Rotation {
  const float *cos, *sin;
  bool is_transposed;
};

namespace wgmma {
void forward(const Forward& args, cudaStream_t stream);
void backward(const Backward& args, cudaStream_t stream);
void quantise(const Quantising& args, const Quantised& copy, cudaStream_t stream);
void forward_8bit(const Forward& args, const Quantised& copy, cudaStream_t stream);
}  // namespace wgmma

namespace mma {
void forward(const Forward& args, cudaStream_t stream);
void backward(const Backward& args, cudaStream_t stream);
}  // namespace mma

// The rest is compiled in the mma group and serves both backends.

// Pooled tensors have one row a block, and zero rows up to a whole number of tiles.
// `grad_coarse` is fp32.
void pool(Shape shape, const Poolings& poolings, cudaStream_t stream);
void gate_backward(Shape shape, Tiling tiling, Rows grad_out, Rows coarse, Rows gate,
                   Rows grad_coarse, Rows grad_gate, cudaStream_t stream);

// Writes a Rows::order of `length` entries, with each token of `partition` at its place in
// `non_pad`.
void order_tokens(const int64_t* partition, const int64_t* non_pad, int tokens, int64_t* order,
                  int length, cudaStream_t stream);

// These move rows of any type: `shape.dim` counts 16-bit units, and is a multiple of 8.
void tile(Shape shape, Rows raster, Rows tiled, cudaStream_t stream);
void untile(Shape shape, Rows tiled, Rows raster, cudaStream_t stream);

void rotate(Shape shape, Rotation rotation, Rows x, Rows out, cudaStream_t stream);

// `scores` is scratch with both sides rounded up to whole tiles.
void select_top_blocks(Shape shape, Rows pooled_q, Rows pooled_k, Matrices size, int topk,
                       float* scores, uint32_t* bits, cudaStream_t stream);

void pack_map(BlockMap map, Matrices size, uint32_t* bits, cudaStream_t stream);
void pack_indices(const int* indices, const int* counts, int capacity, Matrices size,
                  uint32_t* bits, cudaStream_t stream);
void transpose_bits(const uint32_t* bits, Matrices size, uint32_t* transposed, cudaStream_t stream);

// These stand before and after another library's attention. They set a head's entry of `suspect`
// if that library's results cannot be trusted there.
void list_selection(Shape shape, Tiling queries, Tiling keys, Selection selection, Lists lists,
                    cudaStream_t stream);
void convert_lse(Shape shape, Tiling queries, Lists lists, LseConversion conversion, int* suspect,
                 cudaStream_t stream);
// out = x + pooled[block] * gate, with zeros as padding. `pooled` and `gate` are optional, and
// `out` may be x. With `is_gradient`, `pooled` is fp32 and is spread over the block's valid tokens.
void finish_rows(Shape shape, Tiling tiling, Rows x, Rows pooled, bool is_gradient, Rows gate,
                 Rows out, int* suspect, cudaStream_t stream);

}  // namespace vsa
