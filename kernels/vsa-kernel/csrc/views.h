// Describes PyTorch's tensors as the kernels take them.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "common/cuda_host.h"
#include "launch.h"

namespace vsa {

using torch::stable::Tensor;
using MaybeTensor = std::optional<Tensor>;

constexpr char kMismatch[] = "vsa_kernel: the module and its library differ; reinstall both";

// Makes a tensor's device current, and gives its current stream.
struct OnDeviceOf {
  kernels::DeviceGuard guard;
  cudaStream_t stream;

  explicit OnDeviceOf(const Tensor& tensor)
      : guard(tensor.get_device_index()),
        stream(kernels::current_stream(tensor.get_device_index())) {}
};

template <class T>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.data_ptr());
}

template <class T>
T* data(const MaybeTensor& tensor) {
  return tensor ? data<T>(*tensor) : nullptr;
}

inline int size(const Tensor& tensor, int dim) { return static_cast<int>(tensor.size(dim)); }

inline bool is_fp32(const Tensor& tensor) {
  return tensor.scalar_type() == torch::headeronly::ScalarType::Float;
}

// With `order`, the tensor is in raster order.
inline Rows rows(const Tensor& tensor, const MaybeTensor& order = {}) {
  const int halves = is_fp32(tensor) ? 2 : 1;
  return {tensor.data_ptr(),         tensor.stride(0) * halves, tensor.stride(1) * halves,
          tensor.stride(2) * halves, data<int64_t>(order),      size(tensor, 2)};
}

inline Rows rows(const MaybeTensor& tensor, const MaybeTensor& order = {}) {
  return tensor ? rows(*tensor, order) : Rows{};
}

inline Dtype dtype(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case torch::headeronly::ScalarType::BFloat16: return Dtype::bfloat16;
    case torch::headeronly::ScalarType::Half: return Dtype::float16;
    default: return Dtype::untyped;
  }
}

inline Shape shape(const Tensor& tensor) {
  return {dtype(tensor), size(tensor, 0), size(tensor, 1), size(tensor, 3)};
}

inline int shift_of(int64_t volume) {
  int shift = 0;
  while (kTileRows << shift < volume) ++shift;
  return shift;
}

inline Tiling tiling(const Tensor& tensor, const MaybeTensor& sizes, int64_t valid_rows,
                     int64_t volume, const MaybeTensor& order = {}) {
  return {data<int>(sizes), static_cast<int>(valid_rows),
          (order ? size(*order, 0) : size(tensor, 2)) / kTileRows, shift_of(volume)};
}

inline Selection selection(const MaybeTensor& bits) {
  return bits ? Selection{data<uint32_t>(*bits), size(*bits, 3)} : Selection{};
}

inline Matrices matrices(const Tensor& bits, int64_t columns) {
  return {size(bits, 0) * size(bits, 1), size(bits, 2), static_cast<int>(columns)};
}

inline Lists lists(const Tiling& queries, const Tensor& counts) {
  const int shift = queries.tiles == size(counts, 2) ? 0 : 1;
  return {shift, 0, nullptr, data<int>(counts), nullptr};
}

struct Passes {
  void (*forward)(const Forward&, cudaStream_t);
  void (*backward)(const Backward&, cudaStream_t);
};

// The ids are those of Group in _backends/cuda.py.
enum class Group : int64_t { mma = 0, wgmma = 1 };

inline Passes passes(int64_t group) {
  switch (Group{group}) {
    case Group::mma: return {mma::forward, mma::backward};
#ifdef HAS_GROUP_WGMMA
    case Group::wgmma: return {wgmma::forward, wgmma::backward};
#endif
    default:
      throw std::runtime_error("vsa_kernel: this build has no kernel group with the id " +
                               std::to_string(group) + "; see vsa_kernel.build_info()");
  }
}

}  // namespace vsa
