// Reads and writes the cells of KV pages, in each cache format.
#pragma once

#include <strata/formats.hpp>

#include "plugins/gpu/device/sequences.hpp"
#include "plugins/gpu/device/warp.hpp"
#include "plugins/gpu/device/words.hpp"

namespace strata::gpu {

// One head of one cell. The values of an INT4 cell are in the rotated basis.
struct Cell {
  uint8_t* codes;
  uint16_t* scales;
};

struct Plane {
  uint64_t offset_bytes;
  uint64_t scales_offset_bytes;
  strata_cache_type type;
  uint32_t heads;
  uint32_t head_width;
  uint32_t code_bytes;   // of a Cell
  uint32_t scale_bytes;  // of a Cell
  uint32_t page_shift;   // log2 of its cells per page

  static Plane of(const strata_cache_plane& plane, uint32_t page_cells) {
    const auto code_bytes = static_cast<uint32_t>(sdk::cache_code_bytes(plane.type, plane.head_width));
    return {plane.offset_bytes,
            plane.offset_bytes + uint64_t{plane.heads} * page_cells * code_bytes,
            plane.type,
            plane.heads,
            plane.head_width,
            code_bytes,
            static_cast<uint32_t>(sdk::cache_scale_bytes(plane.type, plane.head_width)),
            static_cast<uint32_t>(__builtin_ctz(page_cells))};
  }

  [[nodiscard]] STRATA_INLINE uint8_t* page_of(const strata_sequence& sequence, uint32_t cell) const {
    return static_cast<uint8_t*>(sequence.pages[cell >> page_shift]);
  }

  [[nodiscard]] STRATA_INLINE Cell in_page(uint8_t* page, uint32_t head, uint32_t cell) const {
    const size_t index = (head << page_shift) + bit_field(cell, 0, page_shift);
    page = vendor::in_global_memory(page);
    return {page + offset_bytes + index * code_bytes,
            reinterpret_cast<uint16_t*>(page + scales_offset_bytes + index * scale_bytes)};
  }

  [[nodiscard]] STRATA_INLINE Cell at(const strata_sequence& sequence, uint32_t head, uint32_t cell) const {
    return in_page(page_of(sequence, cell), head, cell);
  }

  [[nodiscard]] STRATA_INLINE float read(const Cell& cell, uint32_t i) const {
    if (type == STRATA_CACHE_F32) return load<float>(cell.codes + 4 * i);
    if (type == STRATA_CACHE_F16) return from_f16(load<uint16_t>(cell.codes + 2 * i));
    const int code = type == STRATA_CACHE_INT8 ? static_cast<int8_t>(cell.codes[i])
                                               : static_cast<int>(bit_field(cell.codes[i / 2], i % 2 * 4, 4)) - 8;
    return from_f16(cell.scales[i / 32]) * static_cast<float>(code);
  }

  // A warp's group of 32 values, moved to or from the basis that cells are stored in.
  [[nodiscard]] STRATA_INLINE float change_basis(float value) const {
    return type == STRATA_CACHE_INT4 ? warp_hadamard(value) : value;
  }

  // The whole warp writes an aligned group of 32 values; those past the head's width are 0.
  STRATA_INLINE void write(const Cell& cell, uint32_t i, float value) const {
    if (type == STRATA_CACHE_F32 || type == STRATA_CACHE_F16) {
      if (i < head_width && type == STRATA_CACHE_F32) store(cell.codes + 4 * i, value);
      if (i < head_width && type == STRATA_CACHE_F16) store(cell.codes + 2 * i, to_f16(value));
      return;
    }
    value = change_basis(value);
    const float largest = warp_max(fabsf(value));
    const uint32_t are_largest = vendor::ballot(fabsf(value) == largest);
    const bool is_negative = (vendor::ballot(value < 0) & are_largest & -are_largest) != 0;  // the first of them
    const uint16_t scale =
        to_f16(type == STRATA_CACHE_INT8 ? largest / 127.0F : (is_negative ? largest : -largest) / 8);
    const float step = from_f16(scale);
    const int code = step != 0 ? static_cast<int>(fminf(fmaxf(rintf(value / step), -127.0F), 127.0F)) : 0;
    if (lane_index() == 0) cell.scales[i / 32] = scale;
    if (type == STRATA_CACHE_INT8) {
      if (i < head_width) cell.codes[i] = static_cast<uint8_t>(code);
      return;
    }
    const auto nibble = static_cast<uint32_t>(min(max(code + 8, 0), 15));
    const uint32_t next_nibble = vendor::shuffle_xor(nibble, 1);
    if (i % 2 == 0) cell.codes[i / 2] = static_cast<uint8_t>(nibble + 16 * next_nibble);
  }
};

// One half of a word's unsigned bytes as F16, less `middle` and times the two `scales`. The F16 with the bits
// 0x6400 + n is 1024 + n, so that needs no conversion instruction.
STRATA_INLINE uint32_t codes_as_f16(uint32_t bytes, uint32_t half, uint32_t middle, uint32_t scales) {
  return vendor::shift_and_scale_f16(vendor::pick_bytes(bytes, 0x64, half == 0 ? 0x4140 : 0x4342),
                                     (0x6400 + middle) * 0x10001, scales);
}

// 16 values of a cell that is not F32, on their way to F16. `fetch` only loads, so that several can be in flight.
struct CellPiece {
  Words<4> first;
  Words<4> second;  // F16: the other 8 values. Otherwise the scale

  STRATA_INLINE static CellPiece fetch(strata_cache_type type, const Cell& cell, uint32_t piece) {
    if (type == STRATA_CACHE_F16) {
      return {load_words<4, 16>(cell.codes + 32 * piece), load_words<4, 16>(cell.codes + 32 * piece + 16)};
    }
    const uint32_t scale = cell.scales[piece / 2];
    if (type == STRATA_CACHE_INT8) return {load_words<4, 16>(cell.codes + 16 * piece), {{scale}}};
    const auto nibbles = load<uint2>(cell.codes + 8 * piece);
    return {{{nibbles.x, nibbles.y}}, {{scale}}};
  }

  STRATA_INLINE void store_as_f16(strata_cache_type type, uint8_t* to) const {
    if (type == STRATA_CACHE_F16) {
      store_words(to, first);
      store_words(to + 16, second);
      return;
    }
    const uint32_t middle = type == STRATA_CACHE_INT8 ? 128 : 8;
    const uint32_t scale = second.at[0] * 0x10001;
    Words<8> halves;
    STRATA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const uint32_t nibbles = first.at[i / 2];
      const uint32_t bytes = type == STRATA_CACHE_INT8
                                 ? first.at[i] ^ 0x80808080
                                 : vendor::pick_bytes(byte_fields(nibbles, 0, 4), byte_fields(nibbles, 4, 4),
                                                      i % 2 == 0 ? 0x5140 : 0x7362);
      halves.at[2 * i] = codes_as_f16(bytes, 0, middle, scale);
      halves.at[2 * i + 1] = codes_as_f16(bytes, 1, middle, scale);
    }
    store_words(to, halves);
  }
};

}  // namespace strata::gpu
