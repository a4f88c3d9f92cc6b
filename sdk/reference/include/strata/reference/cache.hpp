// Where K/V pages keep a head's values, and what their bits mean.
#pragma once

#include <strata/ops.h>

#include <cstddef>
#include <span>
#include <strata/formats.hpp>

namespace strata::reference {

// One head of one cell.
struct Cell {
  std::byte* codes;
  std::byte* scales;  // F16; only INT8 and INT4 have them
};

// Cell `index` of a sequence, in a plane that has `page_cells` cells in each of its pages.
inline Cell find_cell(const strata_cache_plane& plane, void* const* pages, size_t page_cells, size_t head,
                      size_t index) {
  const size_t code_bytes = sdk::cache_code_bytes(plane.type, plane.head_width);
  const size_t scale_bytes = sdk::cache_scale_bytes(plane.type, plane.head_width);
  std::byte* start = static_cast<std::byte*>(pages[index / page_cells]) + plane.offset_bytes;
  const size_t slot = head * page_cells + index % page_cells;
  return {start + slot * code_bytes, start + plane.heads * page_cells * code_bytes + slot * scale_bytes};
}

void encode_cell(strata_cache_type type, std::span<const float> values, Cell cell);
void decode_cell(strata_cache_type type, Cell cell, std::span<float> values);

// Multiplies 32 values by INT4's Hadamard matrix.
void hadamard(std::span<float, 32> group);

}  // namespace strata::reference
