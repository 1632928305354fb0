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

// values is topk, pages is select_pages, and packed is topk_output. windows is the two transforms
// and topk_output_table.
enum class Task { values, pages, packed, windows };
enum class Format { bf16, fp16, fp32 };

constexpr int32_t kFromSpans = -1;  // as Problem::k: each row's k follows from out_offsets
constexpr int32_t kEndChunks = 2;   // the sieve always keeps a row's first and last chunk

// What Task::windows adds to a problem. Any of the arrays may be null.
struct Windows {
  const int32_t* starts;        // of each row's window among its scores
  const int32_t* batches;       // each row's row of the page table
  const int32_t* page_starts;   // and its first entry there
  const int32_t* kept_lengths;  // topk_output_table: each row's k, with the reserved pages
  int32_t block_size;           // topk_output_table: both lengths count this many to a score
  int32_t table_rows;
  int32_t table_width;
  bool is_paged;       // or else a winner is its position, plus any offset
  uint8_t page_shift;  // an entry of the table covers 1 << page_shift scores
  int32_t* out_positions;
  int64_t out_positions_stride;
};

// A kernel's first read of each 64 bytes costs 90 cycles. In this order the resident kernel has
// read them all before it waits for the previous one.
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
  const int32_t* offsets;  // of packed rows, or to add to a window's positions
  const int32_t* out_offsets;
  const int32_t* chunks;  // null, or the sieve's choice: see device/chunks.cuh
  int32_t chunk_shift;    // a chunk has 1 << chunk_shift slots

  void* out_values;
  int64_t* out_indices;
  int32_t* out_pages;
  int64_t out_stride;  // for packed, the size of out_pages

  Windows windows;
};

// A packed row's length is only a hint, which cannot size a workspace.
constexpr bool can_sieve(Task task) { return task == Task::values || task == Task::pages; }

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
    case Task::windows: return f(TaskTag<Task::windows>{});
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

  // For windows only.
  int32_t* out_positions;
  uint32_t page_count;  // entries from `pages` to the end of the table's row
  uint32_t page_shift;
  uint32_t offset;
  bool is_paged;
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

// All the scores that a window can cover, when the call gives no starts. This reads no memory.
template <class Bits>
TOPK_INLINE Row<Bits> locate_full_window(const Problem& p, uint32_t index) {
  Row<Bits> row = {};
  set_first_candidate(p, row, index * p.score_stride + p.bos);
  row.count = greater(p.n - p.bos - p.eos, 0);
  return row;
}

// A window is cut off at its row's end, and is empty if it starts outside the row. A wrong batch or
// first page leaves it no pages.
template <class Bits>
TOPK_INLINE Row<Bits> locate_window(const Problem& p, uint32_t index, int32_t given_length) {
  const Windows& w = p.windows;
  const uint32_t length = greater(given_length, 0);
  const uint32_t start = w.starts ? w.starts[index] : p.bos;
  const uint32_t batch = w.batches ? w.batches[index] : index;
  const uint32_t first_page = w.page_starts ? w.page_starts[index] : p.bos;
  Row<Bits> row = {};
  row.offset = p.offsets ? p.offsets[index] : 0;
  const uint32_t first = lesser<uint32_t>(start, p.n);
  set_first_candidate(p, row, index * p.score_stride + first);
  if (w.kept_lengths) {
    const uint32_t kept = greater(w.kept_lengths[index], 0), size = w.block_size;
    const int32_t count = int32_t(lesser<uint32_t>(ceil_div(length, size), p.n)) - p.bos - p.eos;
    const int32_t k = int32_t(ceil_div(kept, size)) - p.bos - p.eos;
    if ((k > 0) & (count > k)) row.count = count, row.k = k;
  } else {
    row.count = lesser(length, p.n - first);
    row.k = lesser<uint32_t>(p.k, row.count);
  }
  if ((batch < uint32_t(w.table_rows)) & (first_page < uint32_t(w.table_width))) {
    row.pages = p.pages + batch * p.page_stride + first_page;
    row.page_count = w.table_width - first_page;
  }
  row.page_shift = w.page_shift;
  row.is_paged = w.is_paged;
  row.out_pages = p.out_pages + index * p.out_stride + p.bos;
  if (w.out_positions) row.out_positions = w.out_positions + index * w.out_positions_stride;
  return row;
}

// A row that is not packed, as if it had this length.
template <Task task, class Bits>
TOPK_INLINE Row<Bits> locate_row(const Problem& p, uint32_t index, int32_t length) {
  if constexpr (task == Task::windows) {
    return locate_window<Bits>(p, index, length);
  } else {
    Row<Bits> row = locate_full_row<task, Bits>(p, index);
    set_length<task>(p, row, length);
    return row;
  }
}

TOPK_INLINE int32_t length_of(const Problem& p, uint32_t index) {
  return p.lengths ? p.lengths[index] : p.n;
}

template <Task task, class Bits>
TOPK_INLINE Row<Bits> locate_row(const Problem& p, uint32_t index) {
  if constexpr (task == Task::packed) {
    return locate_packed_row<Bits>(p, index);
  } else {
    return locate_row<task, Bits>(p, index, length_of(p, index));
  }
}

TOPK_INLINE uint32_t slot_in_page(uint32_t position, uint32_t page, uint32_t page_shift) {
  return position + ((page - (position >> page_shift)) << page_shift);
}

// Where a window's score lies in the cache, or -1 if the table has no entry for it.
template <class Bits>
TOPK_INLINE uint32_t cache_slot(const Row<Bits>& row, uint32_t position, uint32_t page) {
  const uint32_t entry = position >> row.page_shift;
  const uint32_t slot = slot_in_page(position, page, row.page_shift);
  return entry < row.page_count ? slot : row.is_paged ? ~0u : position + row.offset;
}

// A winner's score for topk, and otherwise its page.
template <Task task, class Bits>
TOPK_INLINE uint32_t fetch_winner(const Row<Bits>& row, uint32_t position) {
  if constexpr (task == Task::windows) {
    const uint32_t entry = position >> row.page_shift;
    return entry < row.page_count ? row.pages[entry] : 0;
  }
  if (task == Task::pages && !row.pages) return position;
  return task == Task::values ? row.scores[position] : uint32_t(row.pages[position]);
}

template <Task task, class Bits>
TOPK_INLINE void store_winner(const Row<Bits>& row, uint32_t rank, uint32_t position,
                              uint32_t fetched) {
  if constexpr (task == Task::values) {
    row.out_values[rank] = Bits(fetched);
    row.out_indices[rank] = position;
  } else if constexpr (task == Task::windows) {
    row.out_pages[rank] = int32_t(cache_slot(row, position, fetched));
    if (row.out_positions) row.out_positions[rank] = int32_t(position);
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
  if (task == Task::packed || (task == Task::windows && p.windows.kept_lengths)) return 0;
  return p.k - row.k + (task == Task::pages ? p.bos + p.eos : 0);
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
    } else if constexpr (task == Task::windows) {
      row.out_pages[row.k + i] = -1;
      if (row.out_positions) row.out_positions[row.k + i] = -1;
    } else {
      margin_slot(p, row, i) = margin_page(p, row, i);
    }
  }
}

}  // namespace vortex_topk
