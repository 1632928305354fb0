// The operators that launch several of a layer's kernels at once, to spare the host's time.
#include <torch/csrc/stable/library.h>

#include <algorithm>
#include <climits>

#include "views.h"

namespace vsa {
namespace {

using torch::headeronly::ScalarType;

// Where pooling, selection and the coarse branch put their results. The tiled copies are optional.
struct Summary {
  Rows q_means, k_means, v_means, coarse, tiled_k, tiled_v;
  float *coarse_lse, *scores;
  uint32_t* bits;
};

int blocks(const Tiling& tiling) { return tiling.tiles >> tiling.shift; }

Tiling of_means(const Tiling& tiling) {
  return {nullptr, blocks(tiling), (blocks(tiling) + kTileRows - 1) / kTileRows, 0};
}

// Without k and v, their means are there already.
void summarise(int64_t group, const Attention& layer, int topk, const Summary& to,
               cudaStream_t stream) {
  const Shape& shape = layer.shape;
  const Poolings poolings = {{{layer.queries, layer.q, to.q_means},
                              {layer.keys, layer.k, to.k_means, to.tiled_k},
                              {layer.keys, layer.v, to.v_means, to.tiled_v}}};
  pool(shape, poolings, stream);
  const Matrices size{shape.batch * shape.heads, blocks(layer.queries), blocks(layer.keys)};
  select_top_blocks(shape, to.q_means, to.k_means, size, topk, to.scores, to.bits, stream);
  const Attention means{
      shape, of_means(layer.queries), of_means(layer.keys), to.q_means, to.k_means, to.v_means};
  passes(group).forward({means, to.coarse_lse, to.coarse}, stream);
}

Tiling tiling(const Tensor& sizes, int64_t volume) {
  const int shift = shift_of(volume);
  return {data<int>(sizes), 0, size(sizes, 0) << shift, shift};
}

Attention layer(const Tensor& q, const MaybeTensor& k, const MaybeTensor& v, const Tensor& q_sizes,
                const Tensor& k_sizes, int64_t volume, const MaybeTensor& order) {
  return {shape(q),       tiling(q_sizes, volume), tiling(k_sizes, volume),
          rows(q, order), rows(k, order),          rows(v, order)};
}

void summarise_op(int64_t group, Tensor q, MaybeTensor k, MaybeTensor v, MaybeTensor tiled_k,
                  MaybeTensor tiled_v, Tensor q_sizes, Tensor k_sizes, int64_t volume,
                  MaybeTensor order, int64_t topk, Tensor q_means, Tensor k_means, Tensor v_means,
                  Tensor coarse, Tensor coarse_lse, Tensor scores, Tensor bits) {
  const Summary results{
      rows(q_means),       rows(k_means), rows(v_means),           rows(coarse),
      rows(tiled_k),       rows(tiled_v), data<float>(coarse_lse), data<float>(scores),
      data<uint32_t>(bits)};
  const OnDeviceOf device(q);
  summarise(group, layer(q, k, v, q_sizes, k_sizes, volume, order), static_cast<int>(topk), results,
            device.stream);
}

// Hands out the parts of one allocation, each with the same size for every head. With a null start
// it only adds them up.
class Scratch {
 public:
  Scratch(void* start, const Shape& shape)
      : start_(reinterpret_cast<uintptr_t>(start)), shape_(shape) {}

  int64_t bytes() const { return bytes_; }

  template <class T>
  T* take(int64_t per_head) {
    const uintptr_t part = start_ + bytes_;
    bytes_ += per_head * shape_.batch * shape_.heads * sizeof(T);
    return reinterpret_cast<T*>(part);
  }

  Rows take_rows(const Tiling& tiling) {
    const int length = tiling.tiles * kTileRows;
    const int64_t per_head = int64_t{length} * shape_.dim;
    return {
        take<uint16_t>(per_head), shape_.heads * per_head, per_head, shape_.dim, nullptr, length};
  }

 private:
  uintptr_t start_;
  int64_t bytes_ = 0;
  Shape shape_;
};

// A whole layer that keeps nothing for a backward pass.
class Inference {
 public:
  Inference(const Attention& layer, bool is_raster, Scratch& scratch)
      : words_((blocks(layer.keys) + kWordBits - 1) / kWordBits),
        lse_(scratch.take<float>(layer.queries.tiles * kTileRows)) {
    const Tiling q_means = of_means(layer.queries), k_means = of_means(layer.keys);
    summary_ = {scratch.take_rows(q_means),
                scratch.take_rows(k_means),
                scratch.take_rows(k_means),
                scratch.take_rows(q_means),
                is_raster ? scratch.take_rows(layer.keys) : Rows{},
                is_raster ? scratch.take_rows(layer.keys) : Rows{},
                scratch.take<float>(q_means.tiles * kTileRows),
                nullptr,
                scratch.take<uint32_t>(int64_t{blocks(layer.queries)} * words_)};
    seats_ = scratch.take<int>(blocks(layer.queries));
  }

  // The blocks' scores lie in `out`, which is dense and must have room for them.
  void run(int64_t group, Attention layer, int topk, const Rows& gate, const Rows& out,
           cudaStream_t stream) {
    summary_.scores = static_cast<float*>(out.data);
    summarise(group, layer, topk, summary_, stream);
    if (summary_.tiled_k.data) {
      layer.k = summary_.tiled_k;
      layer.v = summary_.tiled_v;
    }
    layer.selection = {summary_.bits, words_};
    passes(group).forward({layer, lse_, out, summary_.coarse, gate, {}, seats_}, stream);
  }

 private:
  int words_;
  float* lse_;
  int* seats_;
  Summary summary_;
};

void infer_op(int64_t group, Tensor q, Tensor k, Tensor v, MaybeTensor gate, Tensor q_sizes,
              Tensor k_sizes, int64_t volume, MaybeTensor order, int64_t topk, Tensor bytes,
              Tensor out) {
  const Attention fine = layer(q, k, v, q_sizes, k_sizes, volume, order);
  Scratch scratch(bytes.data_ptr(), fine.shape);
  Inference inference(fine, order.has_value(), scratch);
  if (scratch.bytes() > bytes.size(0)) throw std::runtime_error(kMismatch);
  const OnDeviceOf device(q);
  inference.run(group, fine, static_cast<int>(topk), rows(gate, order), rows(out, order),
                device.stream);
}

bool is_beside(const Tensor& x, const Tensor& q) {
  return x.is_cuda() && x.get_device_index() == q.get_device_index();
}

bool is_list(const Tensor& x, ScalarType type, int64_t length, const Tensor& q) {
  return is_beside(x, q) && x.scalar_type() == type && x.sizes().equals({length}) &&
         x.is_contiguous();
}

// For [B, S, H, D]. The rules for strides are those of `readable` in _backends/cuda.py.
bool is_readable_like(const Tensor& x, const Tensor& q) {
  if (!is_beside(x, q) || x.scalar_type() != q.scalar_type() || !x.sizes().equals(q.sizes())) {
    return false;
  }
  const auto strides = x.strides();
  const uintptr_t offsets =
      reinterpret_cast<uintptr_t>(x.data_ptr()) | (strides[0] | strides[1] | strides[2]) * 2;
  return strides[3] == 1 && strides[1] >= q.size(3) && strides[1] <= INT_MAX && offsets % 16 == 0;
}

Rows raster_rows(const Tensor& x, const int64_t* order) {
  const auto strides = x.strides();
  return {x.data_ptr(), strides[0], strides[2], strides[1], order, size(x, 1)};
}

// Nothing, if memory has run out.
MaybeTensor allocate(const Tensor& q, int32_t type, std::initializer_list<int64_t> sizes,
                     std::initializer_list<int64_t> strides) {
  AtenTensorHandle handle;
  const auto error =
      aoti_torch_empty_strided(sizes.size(), sizes.begin(), strides.begin(), type,
                               aoti_torch_device_type_cuda(), q.get_device_index(), &handle);
  return error == AOTI_TORCH_SUCCESS ? MaybeTensor(Tensor(handle)) : std::nullopt;
}

// video_sparse_attn_raster, from a caller's own tensors. It gives nothing unless they are of the
// usual kind, and the module then takes the long way, which converts them or says what is wrong.
MaybeTensor try_raster_op(int64_t group, Tensor q, Tensor k, Tensor v, MaybeTensor gate,
                          Tensor sizes, Tensor partition, Tensor non_pad, int64_t tokens,
                          int64_t blocks, int64_t volume, int64_t topk) {
  if (q.dim() != 4 || q.numel() == 0) return std::nullopt;
  const Shape shape{dtype(q), size(q, 0), size(q, 2), size(q, 3)};
  const int64_t dim = shape.dim, length = blocks * volume, token = shape.heads * dim;
  const bool is_usual =
      shape.dtype != Dtype::untyped && (dim == 64 || dim == 128) && q.size(1) == tokens &&
      tokens <= length && length <= 1 << 30 && is_list(sizes, ScalarType::Int, blocks, q) &&
      is_list(partition, ScalarType::Long, tokens, q) &&
      is_list(non_pad, ScalarType::Long, tokens, q) && is_readable_like(q, q) &&
      is_readable_like(k, q) && is_readable_like(v, q) && (!gate || is_readable_like(*gate, q));
  if (!is_usual) return std::nullopt;
  const Tiling tiles = tiling(sizes, volume);
  const int64_t means = of_means(tiles).tiles * kTileRows;
  if (2 * means * means > tokens * dim) return std::nullopt;

  Attention layer{shape, tiles, tiles};
  Scratch needed(nullptr, shape);
  Inference(layer, true, needed);
  const int64_t bytes = length * sizeof(int64_t) + needed.bytes();
  const MaybeTensor memory = allocate(q, aoti_torch_dtype_uint8(), {bytes}, {1});
  if (!memory) return std::nullopt;
  const bool is_half = shape.dtype == Dtype::float16;
  MaybeTensor out =
      allocate(q, is_half ? aoti_torch_dtype_float16() : aoti_torch_dtype_bfloat16(),
               {shape.batch, tokens, shape.heads, dim}, {tokens * token, token, dim, 1});
  if (!out) return std::nullopt;

  int64_t* const order = data<int64_t>(*memory);
  Scratch scratch(order + length, shape);
  layer.q = raster_rows(q, order), layer.k = raster_rows(k, order), layer.v = raster_rows(v, order);
  const OnDeviceOf device(q);
  order_tokens(data<int64_t>(partition), data<int64_t>(non_pad), int(tokens), order, int(length),
               device.stream);
  Inference(layer, true, scratch)
      .run(group, layer, int(std::min(topk, blocks)), gate ? raster_rows(*gate, order) : Rows{},
           raster_rows(*out, order), device.stream);
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(vsa_kernel_cuda, CUDA, library) {
  library.impl("summarise", TORCH_BOX(&summarise_op));
  library.impl("infer", TORCH_BOX(&infer_op));
  library.impl("try_raster", TORCH_BOX(&try_raster_op));
}

}  // namespace vsa
