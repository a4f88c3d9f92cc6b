// The arithmetic of the CPU plugin: single-threaded functions, written once and compiled for each instruction set.
//
// The linker keeps one copy of an inline function for the whole library. So that it never keeps one with
// instructions that the processor lacks, the code in this folder lives in a namespace for each instruction set
// and calls no inline function from outside it. That is why these structs have no member functions.
#pragma once

#include <strata/ops.h>

#include <cstddef>
#include <cstdint>
#include <strata/formats.hpp>

namespace strata::cpu {

// Each thread lends a kernel this much memory, 64-byte aligned.
constexpr size_t thread_scratch_bytes = size_t{512} << 10;

constexpr size_t cache_line_bytes = 64;
// A core reads memory a quarter faster in several distant streams than in one.
constexpr size_t most_streams = 4;
constexpr size_t stream_ahead_bytes = 1536;  // how far each stream is prefetched

// Quantised weights, and the inputs rounded for them, are handled in stretches of this many values.
constexpr size_t stretch_width = 256;
constexpr size_t rounded_stretch_bytes = 384;

// Products with more rows than this unpack panels of weights, and best take whole panels.
// Q2_0's are cheap. The kernels call it only while they are compiled.
constexpr size_t most_direct_rows(strata_type type) {
  return type == STRATA_TYPE_Q2_0 ? 4 : sdk::is_quantised(type) ? 8 : 12;
}
constexpr size_t widest_panel = 32;

constexpr size_t widest_delta_head = 256;
constexpr size_t widest_cache_head = 512;
constexpr size_t most_queries = 48;

// Row t starts at first + stride_bytes * (indices == nullptr ? t : indices[t]).
struct Rows {
  void* first;
  size_t stride_bytes;
  const uint32_t* indices;
};

// out[t] = weights x[t]
struct Product {
  strata_type type;
  const void* weights;  // [outputs, inputs]
  size_t weight_row_bytes;
  size_t inputs;
  size_t outputs;
  size_t rows;
  Rows x;
  Rows out;
  bool is_rounded;  // x comes from round_row; otherwise it is F32
};

// One value head of a delta net, over the rows of one sequence. Pointers are to its part of the first row.
struct HeadScan {
  size_t width;
  size_t rows;
  const float* state_in;  // or nullptr, for zeros
  float* state_out;       // or nullptr
  const float* query;
  const float* key;
  const float* value;
  size_t qkv_stride;
  const float* alpha;
  const float* beta;
  size_t alpha_stride;
  float alpha_bias;
  float decay_rate;
  const float* gate;
  float* out;
  size_t out_stride;  // also of gate
  const float* norm;
  bool is_silu;
  float epsilon;
  float* journal_key;  // each may be nullptr
  float* journal_delta;
  float* journal_decay;
  size_t journal_stride;
};

// One head of a cache plane. Entry i is a cell of blocks[i / block_cells] while those last; the entries after
// them are the cells from tail_cell on.
struct CellList {
  strata_cache_type type;
  size_t width;
  void* const* pages;
  size_t page_shift;  // a page has 2^page_shift cells
  size_t codes_offset_bytes;
  size_t code_bytes;
  size_t scales_offset_bytes;
  size_t scale_bytes;
  const int32_t* blocks;
  size_t block_count;
  size_t block_cells;
  size_t tail_cell;
};

// Softmax attention of some queries over the entries from `first` to `end`, before the division by the total.
// INT4 cells count as they are stored, so queries and sums are in their rotated basis.
struct Attending {
  CellList keys;
  CellList values;
  size_t first;
  size_t end;
  size_t query_count;
  const float* queries;  // [query_count, width], already scaled
  const size_t* ends;    // each query's own end, after `first`
  float* sums;           // out, [query_count, width]: of e^(score - highest) value
  float* highest;        // out, [query_count]
  float* totals;         // out, [query_count]: of e^(score - highest)
};

// scores[t][i] = the sum over h of max(0, query[t][h] . entry i), for i from `first` to `end`.
struct Scoring {
  CellList keys;
  size_t first;
  size_t end;
  size_t rows;
  size_t heads;  // at most most_queries
  const float* queries;
  float* scores;
  size_t scores_stride;
};

struct Kernels {
  // Rounds x to 8 bits per group of 32, laid out for weights of `type`. `out` is 64-byte aligned.
  void (*round_row)(strata_type type, const float* x, size_t count, void* out);
  void (*multiply)(const Product& product, size_t first_output, size_t end_output, void* scratch);

  // In these, `out` may be an input.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, size_t count, float* out);
  void (*scale_by)(float scale, const float* x, size_t count, float* out);
  void (*combine)(float a_scale, const float* a, float b_scale, const float* b, size_t count, float* out);
  void (*silu)(float scale, const float* x, size_t count, float* out);                // silu(scale x)
  void (*silu_gate)(const float* gate, const float* x, size_t count, float* out);     // silu(gate) * x
  void (*sigmoid_gate)(const float* gate, const float* x, size_t count, float* out);  // sigmoid(gate) * x
  // The mean over `streams` runs of sigmoid(gate) * x.
  void (*mix_streams)(const float* gate, const float* x, size_t streams, size_t count, float* out);
  // silu(the sum over j of taps[j] * x[j]), where taps is [tap_count, count].
  void (*convolve)(const float* const* x, const float* taps, size_t tap_count, size_t count, float* out);
  float (*largest)(const float* x, size_t count);                                        // of those that are numbers
  float (*sum_of_exponentials)(const float* x, float shift, float scale, size_t count);  // e^(scale (x - shift))

  void (*scan_head)(const HeadScan& scan, void* scratch);
  // These two use the first half of the scratch.
  void (*attend)(const Attending& task, void* scratch);
  void (*score_blocks)(const Scoring& task, void* scratch);
};

namespace portable {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avxvnni {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

}  // namespace strata::cpu
