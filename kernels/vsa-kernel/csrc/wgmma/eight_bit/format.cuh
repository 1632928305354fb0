// How queries and keys become INT8, and values FP8.
//
// Tensors are cut into cores of 8 rows by 16 bytes, as wgmma reads them without a swizzle. Global
// memory holds the same bytes as shared memory, so a chunk is one plain copy.
//
// Of a chunk's scores, thread j of a row holds those of keys 2j, 2j + 8, 2j + 1 and 2j + 9. These
// four share a scale. The values are transposed: a core's row is one channel of a chunk's tokens,
// in that same order, so that the weights need not change threads. The channels are shuffled so
// that each thread ends up with whole vectors of eight.
#pragma once

#include "attention/tile.cuh"
#include "device/block_lane.cuh"

namespace vsa::wgmma::eight_bit {

constexpr int kDim = 128;
constexpr int kCoreBytes = 128;
constexpr int kChunkBytes = kChunkRows * kDim;
constexpr int kKeysInScale = 4;

constexpr float kLargestInt8 = 127.f;
constexpr float kLargestFp8 = 448.f;
constexpr float kSmallestPeak = 1e-12f;  // keeps a product of two scales above zero

// Of a row of queries or of the output, a thread has every fourth vector of eight channels.
constexpr int kOwnVectors = kDim / 8 / 4;
VSA_DEVICE int fragment_vector(int i) { return 4 * i + lane_index() % 4; }

// Which row of the transposed values holds a channel of a vector.
VSA_DEVICE int value_row(int vector, int channel) {
  return vector / 4 * 32 + channel / 2 * 8 + vector % 4 * 2 + channel % 2;
}

// Where eight channels of an INT8 token lie.
VSA_DEVICE int int8_offset(int row, int vector) {
  return row / 8 * (8 * kDim) + vector / 2 * kCoreBytes + row % 8 * 16 + vector % 2 * 8;
}

// The largest magnitude. Unlike fmaxf it keeps a NaN, which rounding to integers would hide.
template <class T>
VSA_DEVICE float peak_of(const Columns<T>& columns, float peak) {
#pragma unroll
  for (float value : columns.values) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(peak) : "f"(fabsf(value)));
  }
  return peak;
}

template <class T>
VSA_DEVICE uint2 to_int8(const Columns<T>& columns, float peak) {
  const float factor = __fdividef(kLargestInt8, peak);
  // Adding 1.5 * 2^23 leaves the rounded integer in the low bits.
  const auto byte = [&](int i) {
    return __float_as_uint(fmaf(columns.values[i], factor, 0x1.8p23f));
  };
  const auto pair = [&](int i) { return __byte_perm(byte(i), byte(i + 1), 0x40); };
  return {__byte_perm(pair(0), pair(2), 0x5410), __byte_perm(pair(4), pair(6), 0x5410)};
}

// Saturates.
VSA_DEVICE uint32_t to_fp8(float first, float second, float third, float fourth) {
  uint32_t word;
  asm("{ .reg .b16 low, high;\n"
      "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(first), "f"(second), "f"(third), "f"(fourth));
  return word;
}

}  // namespace vsa::wgmma::eight_bit
