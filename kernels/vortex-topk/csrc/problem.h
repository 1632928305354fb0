// What one call asks for, and how its rows are found and written. The CPU and CUDA kernels share
// it.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TOPK_INLINE __host__ __device__ __forceinline__
#else
#define TOPK_INLINE inline
#endif

namespace vortex_topk {

// values is topk, pages is select_pages, and packed is topk_output.
enum class Task { values, pages, packed };
enum class Format { bf16, fp16, fp32 };

constexpr int32_t kFromSpans = -1;  // as Problem::k: each row's k follows from out_offsets
constexpr int32_t kEndChunks = 2;   // the sieve always keeps a row's first and last chunk

struct Problem {
  Task task;
  Format format;
  int32_t rows;
  int32_t n;  // scores a row; for packed, scores in all
  int32_t k;
  int32_t bos;
  int32_t eos;
  int32_t longest;  // the longest row to plan for: n, or the caller's hint for packed
  bool sorted;
  bool whole_vectors;  // the scores start and end on 16-byte boundaries

  const void* scores;
  const void* scores_end;
  int64_t score_stride;
  const int32_t* lengths;  // null for full rows
  const int32_t* pages;    // null to name each page by its position
  int64_t page_stride;
  const int32_t* offsets;
  const int32_t* out_offsets;
  const int32_t* chunks;  // null, or the sieve's choice: see device/chunks.cuh
  int32_t chunk_shift;    // a chunk has 1 << chunk_shift slots

  void* out_values;
  int64_t* out_indices;
  int32_t* out_pages;
  int64_t out_stride;  // for packed, the size of out_pages
};

constexpr int score_bytes(Format format) { return format == Format::fp32 ? 4 : 2; }

// Calls f with a value of the unsigned type that holds one score's bits.
template <class F>
void with_bits(Format format, const F& f) {
  format == Format::fp32 ? f(uint32_t{}) : f(uint16_t{});
}

template <Task task>
struct TaskTag {
  static constexpr Task value = task;
};

template <class F>
void with_task(Task task, const F& f) {
  switch (task) {
    case Task::values: return f(TaskTag<Task::values>{});
    case Task::pages: return f(TaskTag<Task::pages>{});
    case Task::packed: return f(TaskTag<Task::packed>{});
  }
}

template <class T>
TOPK_INLINE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
TOPK_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TOPK_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
TOPK_INLINE constexpr T round_up(T a, T step) {
  return ceil_div(a, step) * step;
}

// A score's key is its place in the one order: 0 for NaN, then +inf down to -inf, with one key
// for both zeros. Smaller is better, and no score has the all-ones key, which marks padding.
template <class Bits>
TOPK_INLINE Bits key_of(Bits score, Bits infinity) {
  constexpr Bits kMagnitude = Bits(~Bits(0)) >> 1;
  const Bits magnitude = score & kMagnitude;
  const Bits key = score > Bits(kMagnitude + 1) ? score : Bits(kMagnitude - magnitude);
  return magnitude > infinity ? Bits(0) : key;
}

// A score that has this key.
template <class Bits>
TOPK_INLINE Bits score_of(Bits key) {
  constexpr Bits kMagnitude = Bits(~Bits(0)) >> 1;
  return key > kMagnitude ? key : Bits(kMagnitude - key);
}

template <class Bits>
TOPK_INLINE Bits infinity_of(Format format) {
  return Bits(sizeof(Bits) == 4 ? 0x7F800000 : format == Format::bf16 ? 0x7F80 : 0x7C00);
}

// One row's candidates, and where its winners go. Positions and ranks leave out the reserved pages.
template <class Bits>
struct Row {
  const Bits* scores;
  const int32_t* pages;
  Bits* out_values;
  int64_t* out_indices;
  int32_t* out_pages;
  const int32_t* chunks;  // if not null, the row is these chunks of the real one, end to end
  uint32_t skew;          // scores from the last 16-byte boundary to the first candidate
  uint32_t length;        // with the reserved pages
  uint32_t count;
  uint32_t k;  // at most count
};

template <class Bits>
TOPK_INLINE void set_first_candidate(const Problem& p, Row<Bits>& row, int64_t index) {
  row.scores = static_cast<const Bits*>(p.scores) + index;
  row.skew = uint32_t(reinterpret_cast<uintptr_t>(row.scores)) % 16 / uint32_t(sizeof(Bits));
}

template <Task task, class Bits>
TOPK_INLINE void set_length(const Problem& p, Row<Bits>& row, int32_t length) {
  row.length = lesser(greater(length, 0), p.n);
  row.count = task == Task::pages ? greater(int32_t(row.length) - p.bos - p.eos, 0) : row.length;
  row.k = lesser<uint32_t>(p.k, row.count);
}

// A packed row is left empty when it has nothing to drop, or when an offset points outside a
// tensor.
template <class Bits>
TOPK_INLINE Row<Bits> locate_packed_row(const Problem& p, uint32_t index) {
  const int64_t start = p.offsets[index], stop = p.offsets[index + 1];
  const int64_t out_start = p.out_offsets[index];
  const int64_t reserved = int64_t(p.bos) + p.eos;
  const int64_t k = p.k == kFromSpans ? p.out_offsets[index + 1] - out_start - reserved : p.k;
  const int64_t count = stop - start - reserved;
  const bool inside =
      (start >= 0) & (stop <= p.n) & (out_start >= 0) & (out_start + p.bos + k <= p.out_stride);
  Row<Bits> row = {};
  if (inside & (k > 0) & (count > k)) {
    set_first_candidate(p, row, start + p.bos);
    row.pages = p.pages + start + p.bos;
    row.out_pages = p.out_pages + out_start + p.bos;
    row.count = uint32_t(count);
    row.k = uint32_t(k);
  }
  return row;
}

// A row of topk or select_pages, taken as full. This reads no memory.
template <Task task, class Bits>
TOPK_INLINE Row<Bits> locate_full_row(const Problem& p, uint32_t index) {
  const int32_t bos = task == Task::pages ? p.bos : 0;
  Row<Bits> row = {};
  set_first_candidate(p, row, index * p.score_stride + bos);
  if constexpr (task == Task::pages) {
    row.pages = p.pages + index * p.page_stride + bos;
    row.out_pages = p.out_pages + index * p.out_stride + bos;
  } else {
    row.out_values = static_cast<Bits*>(p.out_values) + index * p.out_stride;
    row.out_indices = p.out_indices + index * p.out_stride;
  }
  set_length<task>(p, row, p.n);
  return row;
}

template <Task task, class Bits>
TOPK_INLINE Row<Bits> locate_row(const Problem& p, uint32_t index) {
  if constexpr (task == Task::packed) {
    return locate_packed_row<Bits>(p, index);
  } else {
    Row<Bits> row = locate_full_row<task, Bits>(p, index);
    if (p.lengths) set_length<task>(p, row, p.lengths[index]);
    return row;
  }
}

// A winner's score for topk, and otherwise its page.
template <Task task, class Bits>
TOPK_INLINE uint32_t fetch_winner(const Row<Bits>& row, uint32_t position) {
  if (task == Task::pages && !row.pages) return position;
  return task == Task::values ? row.scores[position] : uint32_t(row.pages[position]);
}

template <Task task, class Bits>
TOPK_INLINE void store_winner(const Row<Bits>& row, uint32_t rank, uint32_t position,
                              uint32_t fetched) {
  if constexpr (task == Task::values) {
    row.out_values[rank] = Bits(fetched);
    row.out_indices[rank] = position;
  } else {
    row.out_pages[rank] = int32_t(fetched);
  }
}

template <Task task, class Bits>
TOPK_INLINE void write_winner(const Row<Bits>& row, uint32_t rank, uint32_t position) {
  store_winner<task>(row, rank, position, fetch_winner<task>(row, position));
}

// A row's margin is its output slots that hold no winner: reserved pages, then padding.
template <Task task, class Bits>
TOPK_INLINE uint32_t margin_size(const Problem& p, const Row<Bits>& row) {
  return task == Task::packed ? 0 : p.k - row.k + (task == Task::pages ? p.bos + p.eos : 0);
}

template <class Bits>
TOPK_INLINE int32_t margin_page(const Problem& p, const Row<Bits>& row, int32_t i) {
  if (uint32_t(i) >= row.length - row.count) return -1;
  return row.pages[i - p.bos + int32_t(i < p.bos ? 0 : row.count)];
}

template <class Bits>
TOPK_INLINE int32_t& margin_slot(const Problem& p, const Row<Bits>& row, int32_t i) {
  return row.out_pages[i - p.bos + int32_t(i < p.bos ? 0 : row.k)];
}

// Worker `first` of `step` writes its share.
template <Task task, class Bits>
TOPK_INLINE void write_margin(const Problem& p, const Row<Bits>& row, uint32_t first,
                              uint32_t step) {
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (uint32_t i = first; i < margin_size<task>(p, row); i += step) {
    if constexpr (task == Task::values) {
      row.out_values[row.k + i] = infinity_of<Bits>(p.format) | Bits(1u << (8 * sizeof(Bits) - 1));
      row.out_indices[row.k + i] = -1;
    } else {
      margin_slot(p, row, i) = margin_page(p, row, i);
    }
  }
}

}  // namespace vortex_topk
