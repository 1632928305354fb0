// The kernels as PyTorch operators, on the stable ABI. These are private: the Python package
// checks all arguments and allocates all outputs. Those for whole layers are in layers.cpp.
#include <torch/csrc/stable/library.h>

#include "views.h"

namespace vsa {
namespace {

void attend_op(int64_t group, Tensor q, Tensor k, Tensor v, MaybeTensor bits, MaybeTensor q_sizes,
               int64_t q_valid, MaybeTensor k_sizes, int64_t k_valid, int64_t volume,
               MaybeTensor order, MaybeTensor only_heads, MaybeTensor coarse, MaybeTensor gate,
               Tensor out, Tensor lse, MaybeTensor fine, MaybeTensor seats) {
  const Attention attention{shape(q),
                            tiling(q, q_sizes, q_valid, volume, order),
                            tiling(k, k_sizes, k_valid, volume),
                            rows(q, order),
                            rows(k),
                            rows(v),
                            selection(bits),
                            data<int>(only_heads)};
  const Forward args{attention,         data<float>(lse), rows(out, order), rows(coarse),
                     rows(gate, order), rows(fine),       data<int>(seats)};
  const OnDeviceOf device(q);
  passes(group).forward(args, device.stream);
}

void attend_backward_op(int64_t group, Tensor q, Tensor k, Tensor v, MaybeTensor bits,
                        MaybeTensor q_sizes, int64_t q_valid, MaybeTensor k_sizes, int64_t k_valid,
                        int64_t volume, MaybeTensor order, MaybeTensor only_heads,
                        MaybeTensor transposed, Tensor fine, Tensor lse, Tensor grad_out,
                        MaybeTensor pooled_grad_q, MaybeTensor pooled_grad_k,
                        MaybeTensor pooled_grad_v, Tensor row_stats, Tensor has_large_rows,
                        MaybeTensor active_sizes, Tensor grad_q, Tensor grad_k, Tensor grad_v) {
  const Attention attention{shape(q),
                            tiling(q, q_sizes, q_valid, volume),
                            tiling(k, k_sizes, k_valid, volume),
                            rows(q),
                            rows(k),
                            rows(v),
                            selection(bits),
                            data<int>(only_heads)};
  const Backward args{attention,
                      selection(transposed),
                      data<float>(lse),
                      data<float>(row_stats),
                      data<int>(has_large_rows),
                      data<int>(active_sizes),
                      rows(fine),
                      rows(grad_out),
                      rows(grad_q, order),
                      rows(grad_k, order),
                      rows(grad_v, order),
                      rows(pooled_grad_q),
                      rows(pooled_grad_k),
                      rows(pooled_grad_v),
                      is_fp32(grad_q)};
  const OnDeviceOf device(q);
  passes(group).backward(args, device.stream);
}

#ifdef HAS_GROUP_WGMMA
Quantised quantised(const Tensor& keys, const Tensor& values, const Tensor& key_scales,
                    const Tensor& loud, const Tensor& scales) {
  if (scales.size(2) * sizeof(float) != sizeof(HeadScales)) throw std::runtime_error(kMismatch);
  return {data<uint8_t>(keys), data<uint8_t>(values), data<float>(key_scales), data<uint16_t>(loud),
          data<HeadScales>(scales)};
}

void quantise_op(Tensor q, Tensor k, Tensor v, MaybeTensor q_sizes, Tensor k_sizes, int64_t volume,
                 MaybeTensor order, MaybeTensor k_means, MaybeTensor v_means, Tensor keys,
                 Tensor values, Tensor key_scales, Tensor loud, Tensor scales) {
  const Quantising args{shape(k),
                        tiling(q, q_sizes, q.size(2), volume, order),
                        tiling(k, k_sizes, 0, volume, order),
                        rows(q, order),
                        rows(k, order),
                        rows(v, order),
                        rows(k_means),
                        rows(v_means)};
  const OnDeviceOf device(k);
  wgmma::quantise(args, quantised(keys, values, key_scales, loud, scales), device.stream);
}

void attend_8bit_op(Tensor q, Tensor v, Tensor bits, MaybeTensor q_sizes, int64_t q_valid,
                    Tensor k_sizes, int64_t volume, MaybeTensor order, MaybeTensor coarse,
                    MaybeTensor gate, Tensor keys, Tensor values, Tensor key_scales, Tensor loud,
                    Tensor scales, Tensor out, Tensor lse) {
  const Attention attention{shape(q),
                            tiling(q, q_sizes, q_valid, volume, order),
                            tiling(keys, k_sizes, 0, volume),
                            rows(q, order),
                            {},
                            rows(v, order),
                            selection(bits),
                            nullptr};
  const Forward args{attention,    data<float>(lse),  rows(out, order),
                     rows(coarse), rows(gate, order), {}};
  const OnDeviceOf device(q);
  wgmma::forward_8bit(args, quantised(keys, values, key_scales, loud, scales), device.stream);
}
#endif

void gate_backward_op(Tensor grad_out, Tensor coarse, MaybeTensor gate, Tensor sizes,
                      int64_t volume, MaybeTensor order, Tensor grad_coarse,
                      MaybeTensor grad_gate) {
  const OnDeviceOf device(grad_out);
  gate_backward(shape(grad_out), tiling(grad_out, sizes, 0, volume), rows(grad_out), rows(coarse),
                rows(gate, order), rows(grad_coarse), rows(grad_gate, order), device.stream);
}

void tile_op(Tensor raster, Tensor order, Tensor tiled) {
  const OnDeviceOf device(raster);
  tile(shape(raster), rows(raster, order), rows(tiled), device.stream);
}

void untile_op(Tensor tiled, Tensor order, Tensor raster) {
  const OnDeviceOf device(tiled);
  untile(shape(tiled), rows(tiled), rows(raster, order), device.stream);
}

void rotate_op(Tensor x, Tensor cos, Tensor sin, bool is_transposed, Tensor out) {
  const OnDeviceOf device(x);
  rotate(shape(x), {data<float>(cos), data<float>(sin), is_transposed}, rows(x), rows(out),
         device.stream);
}

void pack_map_op(Tensor block_map, Tensor bits) {
  const BlockMap map{
      data<uint8_t>(block_map),
      size(block_map, 1),
      {block_map.stride(0), block_map.stride(1), block_map.stride(2), block_map.stride(3)}};
  const OnDeviceOf device(bits);
  pack_map(map, matrices(bits, block_map.size(3)), data<uint32_t>(bits), device.stream);
}

void pack_indices_op(Tensor indices, Tensor counts, int64_t columns, Tensor bits) {
  const OnDeviceOf device(bits);
  pack_indices(data<int>(indices), data<int>(counts), size(indices, 3), matrices(bits, columns),
               data<uint32_t>(bits), device.stream);
}

void transpose_bits_op(Tensor bits, Tensor transposed) {
  const OnDeviceOf device(bits);
  transpose_bits(data<uint32_t>(bits), matrices(bits, transposed.size(2)),
                 data<uint32_t>(transposed), device.stream);
}

void list_selection_op(Tensor q, Tensor k, Tensor bits, MaybeTensor q_sizes, int64_t q_valid,
                       MaybeTensor k_sizes, int64_t k_valid, int64_t volume, Tensor indices,
                       Tensor counts, Tensor sizes) {
  const Tiling queries = tiling(q, q_sizes, q_valid, volume);
  Lists result = lists(queries, counts);
  result.capacity = size(indices, 3);
  result.indices = data<int>(indices);
  result.sizes = data<int>(sizes);
  const OnDeviceOf device(q);
  list_selection(shape(q), queries, tiling(k, k_sizes, k_valid, volume), selection(bits), result,
                 device.stream);
}

void convert_lse_op(Tensor lse, MaybeTensor sizes, int64_t valid, int64_t volume, Tensor counts,
                    double factor, double absent, double largest, Tensor converted,
                    Tensor suspect) {
  const Tiling queries = tiling(lse, sizes, valid, volume);
  const LseConversion conversion{data<float>(lse), data<float>(converted), float(factor),
                                 float(absent), float(largest)};
  const OnDeviceOf device(lse);
  convert_lse({Dtype::untyped, size(lse, 0), size(lse, 1)}, queries, lists(queries, counts),
              conversion, data<int>(suspect), device.stream);
}

void finish_rows_op(Tensor x, MaybeTensor sizes, int64_t valid, int64_t volume, MaybeTensor order,
                    MaybeTensor pooled, MaybeTensor gate, Tensor out, Tensor suspect) {
  const OnDeviceOf device(x);
  finish_rows(shape(x), tiling(x, sizes, valid, volume), rows(x), rows(pooled),
              pooled && is_fp32(*pooled), rows(gate, order), rows(out, order), data<int>(suspect),
              device.stream);
}

}  // namespace

#define VSA_ATTENTION_SCHEMA                                                              \
  "int group, Tensor q, Tensor k, Tensor v, Tensor? bits, Tensor? q_sizes, int q_valid, " \
  "Tensor? k_sizes, int k_valid, int volume, Tensor? order, Tensor? only_heads, "

STABLE_TORCH_LIBRARY(vsa_kernel_cuda, library) {
  library.def("attend(" VSA_ATTENTION_SCHEMA
              "Tensor? coarse, Tensor? gate, Tensor(a!) out, Tensor(b!) lse, Tensor(c!)? fine,"
              " Tensor(d!)? seats) -> ()");
  library.def("attend_backward(" VSA_ATTENTION_SCHEMA
              "Tensor? transposed, Tensor fine, Tensor lse, Tensor grad_out, Tensor? pooled_grad_q,"
              " Tensor? pooled_grad_k, Tensor? pooled_grad_v, Tensor(a!) row_stats,"
              " Tensor(b!) has_large_rows, Tensor(c!)? active_sizes, Tensor(d!) grad_q,"
              " Tensor(e!) grad_k, Tensor(f!) grad_v) -> ()");
  library.def(
      "quantise(Tensor q, Tensor k, Tensor v, Tensor? q_sizes, Tensor k_sizes, int volume,"
      " Tensor? order, Tensor(a!)? k_means, Tensor(b!)? v_means, Tensor(c!) keys,"
      " Tensor(d!) values, Tensor(e!) key_scales, Tensor(f!) loud, Tensor(g!) scales) -> ()");
  library.def(
      "attend_8bit(Tensor q, Tensor v, Tensor bits, Tensor? q_sizes, int q_valid, Tensor k_sizes,"
      " int volume, Tensor? order, Tensor? coarse, Tensor? gate, Tensor keys, Tensor values,"
      " Tensor key_scales, Tensor loud, Tensor scales, Tensor(a!) out, Tensor(b!) lse) -> ()");
  library.def(
      "summarise(int group, Tensor q, Tensor? k, Tensor? v, Tensor(a!)? tiled_k,"
      " Tensor(b!)? tiled_v, Tensor q_sizes, Tensor k_sizes, int volume, Tensor? order, int topk,"
      " Tensor(c!) q_means, Tensor(d!) k_means, Tensor(e!) v_means, Tensor(f!) coarse,"
      " Tensor(g!) coarse_lse, Tensor(h!) scores, Tensor(i!) bits) -> ()");
  library.def(
      "infer(int group, Tensor q, Tensor k, Tensor v, Tensor? gate, Tensor q_sizes, Tensor k_sizes,"
      " int volume, Tensor? order, int topk, Tensor(a!) bytes, Tensor(b!) out) -> ()");
  library.def(
      "try_raster(int group, Tensor q, Tensor k, Tensor v, Tensor? gate, Tensor sizes,"
      " Tensor partition, Tensor non_pad, int tokens, int blocks, int volume, int topk) -> "
      "Tensor?");
  library.def(
      "gate_backward(Tensor grad_out, Tensor coarse, Tensor? gate, Tensor sizes, int volume,"
      " Tensor? order, Tensor(a!) grad_coarse, Tensor(b!)? grad_gate) -> ()");
  library.def("tile(Tensor raster, Tensor order, Tensor(a!) tiled) -> ()");
  library.def("untile(Tensor tiled, Tensor order, Tensor(a!) raster) -> ()");
  library.def("rotate(Tensor x, Tensor cos, Tensor sin, bool is_transposed, Tensor(a!) out) -> ()");
  library.def("pack_map(Tensor block_map, Tensor(a!) bits) -> ()");
  library.def("pack_indices(Tensor indices, Tensor counts, int columns, Tensor(a!) bits) -> ()");
  library.def("transpose_bits(Tensor bits, Tensor(a!) transposed) -> ()");
  library.def(
      "list_selection(Tensor q, Tensor k, Tensor bits, Tensor? q_sizes, int q_valid,"
      " Tensor? k_sizes, int k_valid, int volume, Tensor(a!) indices, Tensor(b!) counts,"
      " Tensor(c!) sizes) -> ()");
  library.def(
      "convert_lse(Tensor lse, Tensor? sizes, int valid, int volume, Tensor counts, float factor,"
      " float absent, float largest, Tensor(a!) converted, Tensor(b!) suspect) -> ()");
  library.def(
      "finish_rows(Tensor x, Tensor? sizes, int valid, int volume, Tensor? order, Tensor? pooled,"
      " Tensor? gate, Tensor(a!) out, Tensor(b!) suspect) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(vsa_kernel_cuda, CUDA, library) {
  library.impl("attend", TORCH_BOX(&attend_op));
  library.impl("attend_backward", TORCH_BOX(&attend_backward_op));
#ifdef HAS_GROUP_WGMMA
  library.impl("quantise", TORCH_BOX(&quantise_op));
  library.impl("attend_8bit", TORCH_BOX(&attend_8bit_op));
#endif
  library.impl("gate_backward", TORCH_BOX(&gate_backward_op));
  library.impl("tile", TORCH_BOX(&tile_op));
  library.impl("untile", TORCH_BOX(&untile_op));
  library.impl("rotate", TORCH_BOX(&rotate_op));
  library.impl("pack_map", TORCH_BOX(&pack_map_op));
  library.impl("pack_indices", TORCH_BOX(&pack_indices_op));
  library.impl("transpose_bits", TORCH_BOX(&transpose_bits_op));
  library.impl("list_selection", TORCH_BOX(&list_selection_op));
  library.impl("convert_lse", TORCH_BOX(&convert_lse_op));
  library.impl("finish_rows", TORCH_BOX(&finish_rows_op));
}

}  // namespace vsa
