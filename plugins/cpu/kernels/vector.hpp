// Vectors of STRATA_LANES 32-bit lanes, and the few operations on them that each instruction set supplies.
// Everything else is written with the compiler's vector operators.
#pragma once

#include <cstring>
#include <utility>

#include "plugins/cpu/kernels/kernels.hpp"

#define STRATA_INLINE [[gnu::always_inline]] inline

namespace strata::cpu::STRATA_ISA {

constexpr size_t lanes = STRATA_LANES;

using Floats [[gnu::vector_size(4 * lanes)]] = float;
using Words [[gnu::vector_size(4 * lanes)]] = uint32_t;
using Ints [[gnu::vector_size(4 * lanes)]] = int32_t;
using Halves [[gnu::vector_size(4 * lanes)]] = uint16_t;
using Bytes [[gnu::vector_size(4 * lanes)]] = uint8_t;

// Each lane's 16 bytes: the first four in part[0], and so on.
struct Runs {
  Words part[4];
};

// For each byte of a vector, the offset that it is loaded from, or -1 for a zero.
struct ByteSources {
  int of[4 * lanes];
};

struct LaneOffsets {
  int of[lanes];
};

// What a chain of byte products must be able to hold.
enum class Range {
  narrow,     // its sums fit in 16 bits
  seven_bit,  // codes from 0 to 127
  full        // signed codes, stored with `full_range_offset` added
};

// A whole number below 2^22 in size, with the bits of this float added, has the bits of their sum as a float. The
// other way round, adding it rounds a small float to a whole number, which then lies in the low bits.
constexpr float rounder = 0x1.8p23F;

template <class To, class From>
STRATA_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class Vector>
STRATA_INLINE Vector load_as(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

// ---- Supplied by each instruction set, together with the constants `full_range_offset`, `has_byte_tables`,
// `float_tile_rows`, `integer_tile_rows` and the function `range_of(largest_code, chain_length)` ----

// Both touch only `count` floats, fewer than `lanes`. The others load as zeros.
STRATA_INLINE Floats load_some(const float* from, size_t count);
STRATA_INLINE void store_some(float* to, Floats values, size_t count);
STRATA_INLINE Words load_u16(const void* from);
STRATA_INLINE Ints load_i8(const void* from);
STRATA_INLINE Floats load_f16(const void* from);
STRATA_INLINE Floats from_f16_bits(Words bits);
STRATA_INLINE Floats splat_f16(uint16_t bits);
STRATA_INLINE float sum_of(Floats values);
// The sums of adjacent lanes: those of `a`, then those of `b`.
STRATA_INLINE Floats add_neighbours(Floats a, Floats b);
STRATA_INLINE void transpose(Floats (&square)[lanes]);
// Each index, from 0 to 15, picks a byte of the same 16 bytes of `table`.
STRATA_INLINE Bytes shuffle(Bytes table, Bytes indices);
// For each byte: `if_set` where `flags` has one of `bits`.
STRATA_INLINE Bytes choose(Bytes flags, Bytes bits, Bytes if_set, Bytes if_clear);
// Each lane has the word at address_of(lane), and `margin_words` on both sides of it may be read. Only without
// `has_byte_tables`. No gather instruction is used: many processors are slower at them than at separate loads.
constexpr size_t margin_words = 3;
template <class AddressOf>
STRATA_INLINE Words load_words(AddressOf address_of);
// Each lane has the 16 bytes at address_of(lane).
template <class AddressOf>
STRATA_INLINE Runs load_across(AddressOf address_of);
// Looks up each byte of `indices`, with that of `upper` as its higher bits. Only where `has_byte_tables`.
template <size_t Count>
STRATA_INLINE Words look_up_bytes(const uint8_t (&table)[Count], Words indices, Words upper);
// The same with a ninth bit for each byte.
template <size_t Count>
STRATA_INLINE Words look_up_bytes(const uint8_t (&table)[Count], Words indices, uint64_t ninth_bits);
// Looks up the lowest 6 bits of each byte. Only where `has_byte_tables`.
template <size_t Count>
STRATA_INLINE Words look_up_six_bits(const uint8_t (&table)[Count], Words indices);
// These may read up to `overread_bytes` past what they need.
constexpr size_t overread_bytes = 64;
template <ByteSources Sources>
STRATA_INLINE Words pick_bytes(const uint8_t* from);
template <LaneOffsets Offsets>
STRATA_INLINE Floats pick_f16(const uint8_t* from);
template <LaneOffsets Offsets>
STRATA_INLINE Runs load_runs(const uint8_t* from);
// Adds each lane's four products of a code and a signed byte. A narrow chain starts at zero, and holds two sums
// in each lane until `add_halves` joins them.
template <Range Codes>
STRATA_INLINE Ints add_products(Ints sums, Words codes, Words x);
STRATA_INLINE Ints add_halves(Ints sums);
// (values - rounder) * scale, rounded once. `scale` has at most 22 significant bits.
STRATA_INLINE Floats times_without_rounder(Floats values, Floats scale);

// ---- Built on those ----

STRATA_INLINE constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
STRATA_INLINE Floats splat(float value) { return value - Floats{}; }
STRATA_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
STRATA_INLINE Floats to_floats(Words values) { return to_floats(as<Ints>(values)); }

// `count` may be `lanes` or more, for a whole vector.
STRATA_INLINE Floats load(const float* from, size_t count = lanes) {
  return count >= lanes ? load_as<Floats>(from) : load_some(from, count);
}

STRATA_INLINE void store(float* to, Floats values, size_t count = lanes) {
  if (count >= lanes) {
    std::memcpy(to, &values, sizeof values);
  } else {
    store_some(to, values, count);
  }
}

// Calls visit(first, count) for each vector of `count` floats.
template <class Visit>
STRATA_INLINE void for_vectors(size_t count, Visit visit) {
  size_t first = 0;
  for (; first + lanes <= count; first += lanes) visit(first, lanes);
  if (first < count) visit(first, count - first);
}

template <LaneOffsets Numbers, size_t... Lane>
STRATA_INLINE Words spell_out(std::index_sequence<Lane...> /*lanes*/) {
  return Words{static_cast<uint32_t>(Numbers.of[Lane])...};
}

// A true constant. Loading a constexpr array instead would build it on the stack each time.
template <LaneOffsets Numbers>
STRATA_INLINE Words constant_words() {
  return spell_out<Numbers>(std::make_index_sequence<lanes>());
}

template <class Formula>
constexpr LaneOffsets per_lane(Formula formula) {
  LaneOffsets numbers{};
  for (size_t lane = 0; lane < lanes; ++lane) numbers.of[lane] = static_cast<int>(formula(lane));
  return numbers;
}

STRATA_INLINE Words lane_numbers() {
  constexpr LaneOffsets numbers = per_lane([](size_t lane) { return lane; });
  return constant_words<numbers>();
}

template <class Element>
STRATA_INLINE Element* row_at(const Rows& rows, size_t t) {
  const size_t index = rows.indices == nullptr ? t : rows.indices[t];
  return reinterpret_cast<Element*>(static_cast<char*>(rows.first) + index * rows.stride_bytes);
}

// A hint, so the address may lie anywhere. What is wanted soon goes to the nearest cache, and the rest to the second.
template <bool IsWantedSoon = false>
STRATA_INLINE void prefetch(const void* from, size_t ahead_bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + ahead_bytes), 0,
                     IsWantedSoon ? 3 : 2);
}

template <size_t Value>
struct Constant {
  static constexpr size_t value = Value;
};

// Calls visit(Constant<count>), for a count from 1 to Most.
template <size_t Most, class Visit>
STRATA_INLINE void with_constant(size_t count, Visit visit) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, visit);
  }
  visit(Constant<Most>{});
}

// Cuts rows into tiles of at most Most rows, as evenly as can be, and calls visit(first_row, Constant<rows>).
template <size_t Most, class Visit>
STRATA_INLINE void for_row_tiles(size_t rows, Visit visit) {
  size_t first = 0;
  for (size_t tiles = (rows + Most - 1) / Most; tiles > 0; --tiles) {
    const size_t count = smaller(Most, (rows - first + tiles - 1) / tiles);
    with_constant<Most>(count, [&](auto constant) { visit(first, constant); });
    first += count;
  }
}

// How to collect bytes from anywhere with few loads of `Width` adjacent bytes, each followed by a shuffle.
template <size_t Width>
struct Windows {
  size_t count = 0;
  int start[16]{};
  uint8_t indices[16][Width]{};  // 0x80 where the window gives nothing
  uint64_t given[16]{};

  constexpr explicit Windows(const int* sources) {
    for (auto& window : indices) {
      for (uint8_t& index : window) index = 0x80;
    }
    for (int from = 0;; ++count) {
      int lowest = -1;
      for (size_t i = 0; i < Width; ++i) {
        if (sources[i] >= from && (lowest < 0 || sources[i] < lowest)) lowest = sources[i];
      }
      if (lowest < 0) return;
      start[count] = lowest;
      from = lowest + static_cast<int>(Width);
      for (size_t i = 0; i < Width; ++i) {
        if (sources[i] < lowest || sources[i] >= from) continue;
        indices[count][i] = static_cast<uint8_t>(sources[i] - lowest);
        given[count] |= uint64_t{1} << i;
      }
    }
  }
};

// The sources of `bytes` adjacent bytes for each lane, from its offset plus `skip`.
constexpr ByteSources lane_bytes(LaneOffsets offsets, int skip, int bytes) {
  ByteSources sources{};
  for (int i = 0; i < static_cast<int>(4 * lanes); ++i)
    sources.of[i] = i % 4 < bytes ? offsets.of[i / 4] + skip + i % 4 : -1;
  return sources;
}

}  // namespace strata::cpu::STRATA_ISA
