// Writes the 8-bit copies of the keys and values, in the same pass that pools them.
//
// What that pass must know beforehand comes from a sample. Any centre of the keys gives the same
// softmax. A head whose values turn out to pass their guessed limits has them written again.
#include "device/grid.cuh"
#include "wgmma/eight_bit/format.cuh"

namespace vsa::wgmma {
namespace eight_bit {
namespace {

using Lane = BlockLane<kDim>;

constexpr int kSamplesInThread = 2;
constexpr int kSamples = kSamplesInThread * kThreads;
constexpr float kHeadroom = 16.f;  // leaves FP8 eleven powers of two below the sample's peak
constexpr int kRowsInLane = kChunkRows / Lane::kRowsAtOnce;

VSA_DEVICE int own_vector() { return lane_index() % Lane::kLanesPerRow; }

// Of magnitudes, whose bits sort as they do.
VSA_DEVICE float warp_peak(float own) {
  return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(own)));
}

// One thread block takes one vector of a head's channels.
template <class T>
__global__ void __launch_bounds__(kThreads)
    sample_kernel(const __grid_constant__ Quantising args, const __grid_constant__ Quantised copy) {
  __shared__ float sums[kWarps][8], peaks[kWarps][8];
  const Head head(blockIdx.x / Lane::kLanesPerRow, args.shape.heads);
  const int vector = blockIdx.x % Lane::kLanesPerRow;

  Columns<T> sum, peak;
  bool is_token[kSamplesInThread];
#pragma unroll
  for (int i = 0; i < kSamplesInThread; ++i) {
    const int sample = i * kThreads + threadIdx.x;
    const int spot = int64_t{args.tiling.tiles} * kTileRows * (2 * sample + 1) / (2 * kSamples);
    const int valid = valid_in_tile(args.tiling, spot / kTileRows);
    const int position = spot - spot % kTileRows + spot % kTileRows * valid / kTileRows;
    const auto load = [&](const Rows& rows) {
      const uint4 loaded = __ldg(head.token<uint4>(rows, position) + vector);
      return Columns<T>::from(valid ? loaded : uint4{});
    };
    sum += load(args.k);
    peak.keep_larger(load(args.v));
    is_token[i] = valid > 0;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      sum.values[i] += __shfl_xor_sync(kAllLanes, sum.values[i], distance);
    }
    const float largest = warp_peak(peak.values[i]);
    if (lane_index() == 0) {
      sums[threadIdx.x / kWarpSize][i] = sum.values[i];
      peaks[threadIdx.x / kWarpSize][i] = largest;
    }
  }
  int tokens = 0;
  for (bool counts : is_token) tokens += __syncthreads_count(counts);
  if (threadIdx.x >= 8) return;

  float total = 0.f, largest = kSmallestPeak;
  for (int warp = 0; warp < kWarps; ++warp) {
    total += sums[warp][threadIdx.x];
    largest = fmaxf(largest, peaks[warp][threadIdx.x]);
  }
  const int channel = head.flat * kDim + 8 * vector + threadIdx.x;
  copy.key_centres[channel] = total / max(tokens, 1);
  copy.value_limits[channel] = args.guessed_limits[channel] = largest * kHeadroom;
}

// Calls `write(rows, first, flat_row)` for each chunk that has valid tokens. A lane's rows are
// those from `first` on, two apart. The sums run in the order of `pool`, and so give its bits.
template <class T, class Write>
VSA_DEVICE void for_each_chunk(const Lane& lane, const Tiling& tiling, const Rows& x,
                               const Rows& means, Write write) {
  const int64_t block_row =
      int64_t{lane.head.flat} * tiling.tiles * kTileRows + lane.block * lane.rows;
  Columns<T> sum;
  for (int start = 0; start < lane.valid; start += kChunkRows) {
    uint4 loaded[kRowsInLane];
#pragma unroll
    for (int i = 0; i < kRowsInLane; ++i) {
      loaded[i] = lane.load_or_zero(x, start + lane.first_row + 2 * i);
    }
#pragma unroll
    for (const uint4& vector : loaded) sum += Columns<T>::from(vector);
    write(loaded, start + lane.first_row, block_row + start);
  }
  if (means.data) lane.store_mean(means, sum);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    keys_kernel(const __grid_constant__ Quantising args, const __grid_constant__ Quantised copy) {
  const Lane lane(args.shape, args.tiling);
  const auto centre = Columns<T>::from(copy.key_centres + lane.head.flat * kDim + 8 * own_vector());
  const auto write = [&](const uint4(&rows)[kRowsInLane], int first, int64_t flat_row) {
    const auto centred = [&](int i) {
      auto key = Columns<T>::from(rows[i]);
      if (first + 2 * i < lane.valid) key -= centre;
      return key;
    };
#pragma unroll
    for (int group = 0; group < kChunkRows / kKeysInScale; ++group) {
      const Columns<T> keys[] = {centred(group), centred(group + 4)};
      const float peak = warp_peak(peak_of(keys[0], peak_of(keys[1], kSmallestPeak)));
      if (lane_index() == 0) {
        copy.key_scales[flat_row / kKeysInScale + group] = peak * (1.f / kLargestInt8);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int offset = int8_offset(8 * half + 2 * group + lane.first_row, own_vector());
        *reinterpret_cast<uint2*>(copy.keys + flat_row * kDim + offset) = to_int8(keys[half], peak);
      }
    }
  };
  for_each_chunk<T>(lane, args.tiling, args.k, args.k_means, write);
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    values_kernel(const __grid_constant__ Quantising args, const __grid_constant__ Quantised copy,
                  bool is_repeat) {
  const Lane lane(args.shape, args.tiling);
  const int channels = lane.head.flat * kDim + 8 * own_vector();
  auto limits = Columns<T>::from(args.guessed_limits + channels);
  if (is_repeat) {
    const auto guessed = limits;
    limits = Columns<T>::from(copy.value_limits + channels);
    bool held = true;
#pragma unroll
    for (int i = 0; i < 8; ++i) held &= limits.values[i] == guessed.values[i];
    if (__all_sync(kAllLanes, held)) return;
  }
  Columns<T> factors, peaks;
#pragma unroll
  for (int i = 0; i < 8; ++i) factors.values[i] = __fdividef(kLargestFp8, limits.values[i]);

  const auto write = [&](const uint4(&rows)[kRowsInLane], int, int64_t flat_row) {
    uint32_t words[4][4];  // for each pair of channels, and each four keys
#pragma unroll
    for (int group = 0; group < 4; ++group) {
      auto early = Columns<T>::from(rows[group]), late = Columns<T>::from(rows[group + 4]);
      peaks.keep_larger(early);
      peaks.keep_larger(late);
      early = early * factors;
      late = late * factors;
      // One half of the warp has the even tokens, and takes the even channels.
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        const uint32_t own =
            to_fp8(early.values[i], late.values[i], early.values[i + 1], late.values[i + 1]);
        const uint32_t other = __shfl_xor_sync(kAllLanes, own, Lane::kLanesPerRow);
        words[i / 2][group] = __byte_perm(own, other, lane.first_row ? 0x3276 : 0x5410);
      }
    }
    uint4* const chunk = reinterpret_cast<uint4*>(copy.values + flat_row * kDim);
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const uint32_t* row = words[pair];
      chunk[value_row(own_vector(), 2 * pair + lane.first_row)] = {row[0], row[1], row[2], row[3]};
    }
  };
  for_each_chunk<T>(lane, args.tiling, args.v, args.v_means, write);

#pragma unroll
  for (int i = 0; i < 8; ++i) {
    if (peaks.values[i] <= limits.values[i]) continue;
    atomicMax(reinterpret_cast<int*>(copy.value_limits + channels + i),
              __float_as_int(peaks.values[i]));
  }
}

}  // namespace
}  // namespace eight_bit

void quantise(const Quantising& args, const Quantised& copy, cudaStream_t stream) {
  with_element(args.shape, [&](auto element) {
    using T = typename decltype(element)::type;
    const int64_t blocks = pooled_row_count(args.shape, args.tiling);
    const int64_t vectors = int64_t{args.shape.batch} * args.shape.heads * eight_bit::kDim / 8;
    launch(eight_bit::sample_kernel<T>, {vectors}, stream, args, copy);
    launch_warps(eight_bit::keys_kernel<T>, blocks, stream, args, copy);
    launch_warps(eight_bit::values_kernel<T>, blocks, stream, args, copy, false);
    launch_warps(eight_bit::values_kernel<T>, blocks, stream, args, copy, true);
  });
}

}  // namespace vsa::wgmma
