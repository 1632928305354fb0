// SGLang's newer kernels and GVR take their tensors and their stream through TVM's FFI.
#pragma once

#include <cuda_runtime.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>

// A contiguous tensor on device 0, with one dimension if it has no columns.
class Dense {
 public:
  Dense(void* data, DLDataType dtype, int64_t rows, int64_t columns = 0)
      : shape_{rows, columns},
        strides_{columns ? columns : 1, 1},
        tensor_{data, {kDLCUDA, 0}, columns ? 2 : 1, dtype, shape_, strides_, 0} {}

  const DLTensor* get() const { return &tensor_; }
  tvm::ffi::TensorView view() const { return &tensor_; }

 private:
  int64_t shape_[2], strides_[2];
  DLTensor tensor_;
};

constexpr DLDataType kInt32 = {kDLInt, 32, 1}, kFp32 = {kDLFloat, 32, 1},
                     kBf16 = {kDLBfloat, 16, 1};
constexpr int kPageSize = 64;

inline void use_stream(cudaStream_t stream) { TVMFFIEnvSetStream(kDLCUDA, 0, stream, nullptr); }
