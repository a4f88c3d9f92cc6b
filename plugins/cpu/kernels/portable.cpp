// The kernels for any little-endian processor, in whatever 16-byte vectors the compiler has for it.
#define STRATA_ISA portable
#define STRATA_LANES 4
#include "plugins/cpu/kernels/vector.hpp"

namespace strata::cpu::portable {

constexpr int full_range_offset = 0;
constexpr bool has_byte_tables = false;
constexpr size_t float_tile_rows = 4;
constexpr size_t integer_tile_rows = 2;
constexpr Range range_of(int /*largest_code*/, int /*chain_length*/) { return Range::full; }

template <class Vector, class Element>
STRATA_INLINE Vector from_lanes(Element element) {
  return Vector{element(0), element(1), element(2), element(3)};
}

STRATA_INLINE Floats load_some(const float* from, size_t count) {
  return from_lanes<Floats>([&](size_t i) { return i < count ? from[i] : 0; });
}

STRATA_INLINE void store_some(float* to, Floats values, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = values[i];
}

STRATA_INLINE Words load_u16(const void* from) {
  using Halves [[gnu::vector_size(8)]] = uint16_t;
  return __builtin_convertvector(load_as<Halves>(from), Words);
}

STRATA_INLINE Ints load_i8(const void* from) {
  return from_lanes<Ints>([&](size_t i) { return static_cast<const int8_t*>(from)[i]; });
}

STRATA_INLINE Floats from_f16_bits(Words bits) {
  const Words magnitude = bits & 0x7FFF;
  const Words normal = (magnitude << 13) + (magnitude >= 0x7C00 ? Words{} + 0x70000000 : Words{} + 0x38000000);
  return as<Floats>((magnitude < 0x400 ? as<Words>(to_floats(magnitude) * 0x1p-24F) : normal) | (bits & 0x8000) << 16);
}

STRATA_INLINE Floats load_f16(const void* from) { return from_f16_bits(load_u16(from)); }
STRATA_INLINE Floats splat_f16(uint16_t bits) { return from_f16_bits(Words{} + bits); }
STRATA_INLINE float sum_of(Floats values) { return (values[0] + values[2]) + (values[1] + values[3]); }

STRATA_INLINE void transpose(Floats (&square)[lanes]) {
  const Floats rows[lanes]{square[0], square[1], square[2], square[3]};
  for (size_t i = 0; i < lanes; ++i) square[i] = from_lanes<Floats>([&](size_t row) { return rows[row][i]; });
}

[[gnu::noinline, gnu::const]] Bytes shuffle_bytewise(Bytes table, Bytes indices) {
  Bytes picked{};
  for (size_t i = 0; i < sizeof picked; ++i) picked[i] = table[indices[i]];
  return picked;
}

STRATA_INLINE Bytes shuffle(Bytes table, Bytes indices) { return shuffle_bytewise(table, indices); }

STRATA_INLINE Bytes choose(Bytes flags, Bytes bits, Bytes if_set, Bytes if_clear) {
  return (flags & bits) == 0 ? if_clear : if_set;
}

template <size_t Count>
STRATA_INLINE Words look_up_pairs(const uint16_t (&table)[Count], Words indices) {
  return from_lanes<Words>(
      [&](size_t i) { return table[indices[i] & 0xFFFF] | uint32_t{table[indices[i] >> 16]} << 16; });
}

// A lane's bytes are adjacent and come first.
template <ByteSources Sources>
STRATA_INLINE Words pick_bytes(const uint8_t* from) {
  constexpr uint32_t mask = Sources.of[1] < 0 ? 0xFF : Sources.of[2] < 0 ? 0xFFFF : Sources.of[3] < 0 ? 0xFFFFFF : ~0U;
  return from_lanes<Words>([&](size_t i) { return load_as<uint32_t>(from + Sources.of[4 * i]); }) & mask;
}

template <LaneOffsets Offsets>
STRATA_INLINE Runs load_runs(const uint8_t* from) {
  Runs runs;
  for (size_t part = 0; part < 4; ++part) {
    runs.part[part] = from_lanes<Words>([&](size_t i) { return load_as<uint32_t>(from + Offsets.of[i] + 4 * part); });
  }
  return runs;
}

template <Range Codes>
STRATA_INLINE Ints add_products(Ints sums, Words codes, Words x) {
  using Shorts [[gnu::vector_size(16)]] = int16_t;
  using Unsigned [[gnu::vector_size(16)]] = uint16_t;
  const auto odd = [](Words bytes) { return as<Shorts>(bytes) >> 8; };
  const auto even = [](Words bytes) { return as<Shorts>(as<Unsigned>(bytes) << 8) >> 8; };
  const auto pairs = as<Words>(even(codes) * even(x) + odd(codes) * odd(x));
  return sums + (as<Ints>(pairs << 16) >> 16) + (as<Ints>(pairs) >> 16);
}

template <Range Codes>
STRATA_INLINE Ints finish_products(Ints sums) {
  return sums;
}

}  // namespace strata::cpu::portable

#include "plugins/cpu/kernels/table.hpp"
