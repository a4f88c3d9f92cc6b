// Attention and block scores. Both decode panel_width cells at a time and multiply them like weights.
#pragma once

#include "plugins/cpu/kernels/elementwise.hpp"
#include "plugins/cpu/kernels/float_products.hpp"

namespace strata::cpu::STRATA_ISA {

struct CellScratch {
  float panel[widest_cache_head * panel_width];
  float scores[most_queries][panel_width];
  Floats totals[most_queries];
};
static_assert(sizeof(CellScratch) <= thread_scratch_bytes / 2);

// panel_width entries of a list. Those past the end repeat the last.
struct CellBatch {
  const uint8_t* codes[panel_width];
  const uint8_t* scales[panel_width];

  CellBatch(const CellList& list, size_t first, size_t end) {
    const size_t listed = list.block_count * list.block_cells;
    const int block_shift = __builtin_ctzl(list.block_cells);
    for (size_t n = 0; n < panel_width; ++n) {
      const size_t entry = smaller(first + n, end - 1);
      const size_t cell = entry < listed
                              ? list.blocks[entry >> block_shift] * list.block_cells + (entry & (list.block_cells - 1))
                              : list.tail_cell + entry - listed;
      const auto* page = static_cast<const uint8_t*>(list.pages[cell >> list.page_shift]);
      const size_t slot = cell & ((size_t{1} << list.page_shift) - 1);
      codes[n] = page + list.codes_offset_bytes + slot * list.code_bytes;
      scales[n] = page + list.scales_offset_bytes + slot * list.scale_bytes;
    }
  }

  void fetch(const CellList& list) const {
    for (size_t n = 0; n < panel_width; ++n) {
      for (size_t line = 0; line < list.code_bytes; line += cache_line_bytes) prefetch(codes[n], line);
      prefetch(scales[n], 0);
    }
  }

  // Like `load`, from value `first` of entry n.
  template <strata_cache_type Type>
  [[nodiscard]] STRATA_INLINE Floats values(size_t n, size_t first, size_t count) const {
    if constexpr (Type == STRATA_CACHE_F32) return load_weights<STRATA_TYPE_F32>(codes[n], first, count);
    if constexpr (Type == STRATA_CACHE_F16) return load_weights<STRATA_TYPE_F16>(codes[n], first, count);
    const Floats scale = splat_f16(load_as<uint16_t>(scales[n] + first / 32 * 2));
    if constexpr (Type == STRATA_CACHE_INT8) {
      uint8_t padded[lanes]{};
      return scale *
             to_floats(load_i8(count < lanes ? std::memcpy(padded, codes[n] + first, count) : codes[n] + first));
    }
    uint32_t nibbles[2]{};
    std::memcpy(nibbles, codes[n] + first / 2, lanes / 2);
    const Words words = lane_numbers() < 8 ? Words{} + nibbles[0] : Words{} + nibbles[1];
    return scale * (to_floats(words >> lane_numbers() % 8 * 4 & 15) - 8);
  }
};

template <strata_cache_type Type>
void pack_keys(const CellBatch& cells, size_t width, float* panel) {
  pack_float_panel(
      width, panel, [&](size_t n, size_t first, size_t count) __attribute__((always_inline)) {
        return cells.values<Type>(n, first, count);
      });
}

// A panel for each panel_width values of the head, in which the cells are the depth.
template <strata_cache_type Type>
void pack_values(const CellBatch& cells, size_t width, float* panels) {
  for (size_t n = 0; n < panel_width; ++n) {
    for_vectors(
        width, [&](size_t first, size_t count) __attribute__((always_inline)) {
          const size_t column = first % panel_width;
          store(panels + (first - column + n) * panel_width + column, cells.values<Type>(n, first, count));
        });
  }
}

using PackCells = void (*)(const CellBatch&, size_t, float*);
constexpr PackCells key_packers[]{pack_keys<0>, pack_keys<1>, pack_keys<2>, pack_keys<3>};
constexpr PackCells value_packers[]{pack_values<0>, pack_values<1>, pack_values<2>, pack_values<3>};

inline Rows adjacent_rows(const float* first, size_t width) {
  return {const_cast<float*>(first), width * sizeof(float), nullptr};
}

inline void score_panel(const float* queries, size_t count, size_t width, CellScratch& scratch) {
  multiply_float_panel(scratch.panel, adjacent_rows(queries, width), adjacent_rows(scratch.scores[0], panel_width),
                       count, {.depth = width, .width = panel_width});
}

// Turns a query's scores into weights. Its sums are scaled down only when a score is higher than all before.
inline void weigh_scores(const Attending& task, size_t query, size_t first, CellScratch& scratch) {
  const size_t end = smaller(task.ends[query], task.end);
  const size_t visible = end - smaller(end, first);
  float* scores = scratch.scores[query];
  const Floats low = first_or(load(scores), visible, -infinity);
  const Floats high = first_or(load(scores + lanes), visible - smaller(visible, lanes), -infinity);
  const Floats both = low > high ? low : high;
  float& highest = task.highest[query];
  if (sum_of(both > highest ? splat(1) : Floats{}) > 0) {
    const float top = largest_lane(both);
    const float factor = __builtin_expf(highest - top);
    float* sums = task.sums + query * task.keys.width;
    scale_by(factor, sums, task.keys.width, sums);
    scratch.totals[query] *= factor;
    highest = top;
  }
  const Floats weights[2]{exponential(low - highest), exponential(high - highest)};
  scratch.totals[query] += weights[0] + weights[1];
  std::memcpy(scores, weights, sizeof weights);
}

inline void attend(const Attending& task, void* memory) {
  [[maybe_unused]] const FlushTinyResults flush;
  auto& scratch = *static_cast<CellScratch*>(memory);
  const size_t width = task.keys.width;
  std::memset(task.sums, 0, task.query_count * width * sizeof(float));
  for (size_t query = 0; query < task.query_count; ++query) {
    task.highest[query] = -infinity;
    scratch.totals[query] = Floats{};
  }
  CellBatch keys(task.keys, task.first, task.end);
  for (size_t first = task.first; first < task.end; first += panel_width) {
    key_packers[task.keys.type](keys, width, scratch.panel);
    const CellBatch values(task.values, first, task.end);
    values.fetch(task.values);
    score_panel(task.queries, task.query_count, width, scratch);
    for (size_t query = 0; query < task.query_count; ++query) weigh_scores(task, query, first, scratch);

    value_packers[task.values.type](values, width, scratch.panel);
    keys = CellBatch(task.keys, first + panel_width, task.end);
    keys.fetch(task.keys);
    for (size_t column = 0; column < width; column += panel_width) {
      const Tile tile{
          .depth = panel_width, .first_output = column, .width = smaller(panel_width, width - column), .adds = true};
      multiply_float_panel(scratch.panel + column * panel_width, adjacent_rows(scratch.scores[0], panel_width),
                           adjacent_rows(task.sums, width), task.query_count, tile);
    }
  }
  for (size_t query = 0; query < task.query_count; ++query) task.totals[query] = sum_of(scratch.totals[query]);
}

inline void score_blocks(const Scoring& task, void* memory) {
  auto& scratch = *static_cast<CellScratch*>(memory);
  const size_t width = task.keys.width;
  const size_t rows_together = most_queries / task.heads;
  CellBatch keys(task.keys, task.first, task.end);
  for (size_t first = task.first; first < task.end; first += panel_width) {
    key_packers[task.keys.type](keys, width, scratch.panel);
    keys = CellBatch(task.keys, first + panel_width, task.end);
    keys.fetch(task.keys);
    for (size_t first_row = 0; first_row < task.rows; first_row += rows_together) {
      const size_t rows = smaller(rows_together, task.rows - first_row);
      score_panel(task.queries + first_row * task.heads * width, rows * task.heads, width, scratch);
      for (size_t t = 0; t < rows; ++t) {
        for_vectors(smaller(panel_width, task.end - first), [&](size_t i, size_t count) {
          Floats sum{};
          for (size_t h = 0; h < task.heads; ++h) {
            const Floats score = load(scratch.scores[t * task.heads + h] + i);
            sum += score > 0 ? score : Floats{};
          }
          store(task.scores + (first_row + t) * task.scores_stride + first + i, sum, count);
        });
      }
    }
  }
}

}  // namespace strata::cpu::STRATA_ISA
