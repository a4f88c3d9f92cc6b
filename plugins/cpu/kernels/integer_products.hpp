// Products of rows rounded to 8 bits with quantised weights.
#pragma once

#include "plugins/cpu/kernels/elementwise.hpp"
#include "plugins/cpu/kernels/float_products.hpp"
#include "plugins/cpu/kernels/formats.hpp"

namespace strata::cpu::STRATA_ISA {

// The inputs that meet one Unpacked, in the same order.
struct Rounded {
  Runs codes;  // signed
  Floats scale;
  Floats sum;  // of the group's rounded values. Of paired groups, the first has the sum of both and the second 0
};

constexpr size_t unit_width = lanes * group_width;
constexpr size_t stretch_units = stretch_width / unit_width;
static_assert(sizeof(Rounded) * stretch_units == rounded_stretch_bytes);

STRATA_INLINE Words swap_neighbours(Words words) {
  return as<Words>(shuffle(as<Bytes>(words), as<Bytes>((lane_numbers() % 4 ^ 1) * 0x04040404 + 0x03020100)));
}

inline Rounded round_unit(const float* x, Traits traits) {
  Floats values[group_width / lanes][lanes];  // value i of every group
  Words top{};
#pragma GCC unroll 4
  for (size_t part = 0; part < group_width / lanes; ++part) {
    for (size_t lane = 0; lane < lanes; ++lane) values[part][lane] = load(x + lane * group_width + part * lanes);
    transpose(values[part]);
    // Comparing bits lets a NaN win, and so reach the result.
    for (const Floats& value : values[part]) {
      const Words magnitude = as<Words>(value) & 0x7FFFFFFF;
      top = magnitude > top ? magnitude : top;
    }
  }
  const Words other_top = swap_neighbours(top);
  const auto magnitude = as<Floats>(other_top > top ? other_top : top);
  const Floats factor = magnitude > 1e-30F ? 127 / magnitude : Floats{};

  Words codes[group_width];
  Words sum{};
  for (size_t i = 0; i < group_width; ++i) {
    codes[i] = as<Words>(values[i / lanes][i % lanes] * factor + rounder);
    sum += codes[i] - as<uint32_t>(rounder);
  }
  if (traits.has_paired_groups) sum = lane_numbers() % 2 == 0 ? sum + swap_neighbours(sum) : Words{};
  Rounded rounded{{}, magnitude * (1.F / 127), magnitude * (1.F / 127) * to_floats(sum)};
  for (size_t i = 0; i < 4; ++i) {
    for (size_t b = 0; b < 4; ++b)
      rounded.codes.part[i] |= (codes[traits.is_strided ? 4 * b + i : 4 * i + b] & 0xFF) << 8 * b;
  }
  return rounded;
}

// The last stretch is filled up with zeros.
inline void round_row(strata_type type, const float* x, size_t count, void* out) {
  const Traits traits = traits_of(type);
  auto* units = static_cast<Rounded*>(out);
  size_t first = 0;
  for (; first + unit_width <= count; first += unit_width) *units++ = round_unit(x + first, traits);
  for (; first < count || first % stretch_width != 0; first += unit_width) {
    float padded[unit_width]{};
    if (first < count) std::memcpy(padded, x + first, (count - first) * sizeof(float));
    *units++ = round_unit(padded, traits);
  }
}

// Hands out the stretches of a matrix. A row's last stretch may run on into the next row, where it meets inputs
// of zero; the end of the matrix is read from a padded copy.
template <strata_type Type>
class StretchReader {
 public:
  static constexpr size_t stretch_bytes = sdk::row_bytes(Type, stretch_width);

  // For the rows before `end_output`.
  StretchReader(const Product& product, size_t end_output) {
    const size_t bytes = product.outputs * product.weight_row_bytes;
    const size_t tail_bytes = smaller(bytes, reach_bytes);
    tail_ = static_cast<const uint8_t*>(product.weights) + bytes - tail_bytes;
    if (end_output * product.weight_row_bytes + tail_bytes <= bytes) return;
    std::memset(padded_tail_, 0, sizeof padded_tail_);
    std::memcpy(padded_tail_, tail_, tail_bytes);
  }

  // Calls visit(unit, Unpacked) for each unit of the stretch at `from`.
  template <class Visit>
  STRATA_INLINE void read(const uint8_t* from, Visit visit) {
    read_units<0>(from < tail_ ? from : padded_tail_ + (from - tail_), visit);
  }

 private:
  template <size_t Unit, class Visit>
  STRATA_INLINE static void read_units(const uint8_t* from, Visit& visit) {
    visit(Unit, unpack(Groups<Type, Unit * lanes>{from}));
    if constexpr (Unit + 1 < stretch_units) read_units<Unit + 1>(from, visit);
  }

  static constexpr size_t reach_bytes = stretch_bytes + overread_bytes;
  const uint8_t* tail_;
  uint8_t padded_tail_[2 * reach_bytes];
};

// For a few rows: unpacks the weights in registers as they stream by.
template <strata_type Type, size_t RowCount>
void multiply_integers_directly(const Product& product, size_t first_row, size_t first_output, size_t end_output) {
  constexpr Range range = range_of(traits_of(Type).largest_code, 4);
  constexpr size_t ahead_bytes = 3072;
  StretchReader<Type> reader(product, end_output);
  const size_t unit_count = (product.inputs + stretch_width - 1) / stretch_width * stretch_units;
  const Rounded* x[RowCount];
  float* out[RowCount];
  for (size_t t = 0; t < RowCount; ++t) {
    x[t] = row_at<const Rounded>(product.x, first_row + t);
    out[t] = row_at<float>(product.out, first_row + t);
  }
  for (size_t output = first_output; output < end_output; ++output) {
    const uint8_t* from = weight_row(product, output);
    Floats sums[RowCount]{};
    for (size_t first = 0; first < unit_count; first += stretch_units, from += reader.stretch_bytes) {
      for (size_t line = 0; line < reader.stretch_bytes; line += cache_line_bytes) prefetch(from, ahead_bytes + line);
      reader.read(
          from, [&](size_t unit, const Unpacked& weights) __attribute__((always_inline)) {
            for (size_t t = 0; t < RowCount; ++t) {
              const Rounded& inputs = x[t][first + unit];
              Ints dots{};
              for (size_t i = 0; i < 4; ++i)
                dots = add_products<range>(dots, weights.codes.part[i], inputs.codes.part[i]);
              sums[t] += weights.bias * inputs.sum;
              sums[t] += weights.scale * inputs.scale * to_floats(finish_products<range>(dots));
            }
          });
    }
    for (size_t t = 0; t < RowCount; ++t) out[t][output] = sum_of(sums[t]);
  }
}

// ---- For many rows ----

// Inputs are taken this many at a time, so that a panel stays in the nearest cache.
constexpr size_t panel_depth = 512;
constexpr size_t panel_units = panel_depth / unit_width;

// One group of each of a panel's rows: the rows of its two sides lie across the lanes.
struct PanelGroup {
  Unpacked side[2];
};

using UnpackedRows = Unpacked[lanes][panel_units];

// Unpacks `lanes` rows of a tile.
template <strata_type Type>
void unpack_rows(const Product& product, size_t first_output, const Tile& tile, UnpackedRows& rows) {
  StretchReader<Type> reader(product, first_output + lanes);
  for (size_t n = 0; n < lanes; ++n) {
    const uint8_t* from =
        weight_row(product, first_output + n) + tile.first_input / stretch_width * reader.stretch_bytes;
    for (size_t first = 0; first * unit_width < tile.depth; first += stretch_units, from += reader.stretch_bytes) {
      reader.read(
          from, [&](size_t unit, const Unpacked& weights)
                    __attribute__((always_inline)) { rows[n][first + unit] = weights; });
    }
  }
}

inline void transpose_rows(const UnpackedRows& rows, size_t depth, size_t side, PanelGroup* panel) {
  for (size_t unit = 0; unit * unit_width < depth; ++unit, panel += lanes) {
    for (size_t offset = 0; offset < sizeof(Unpacked); offset += sizeof(Floats)) {
      Floats square[lanes];
      for (size_t n = 0; n < lanes; ++n)
        square[n] = load_as<Floats>(reinterpret_cast<const char*>(&rows[n][unit]) + offset);
      transpose(square);
      for (size_t i = 0; i < lanes; ++i)
        std::memcpy(reinterpret_cast<char*>(&panel[i].side[side]) + offset, &square[i], sizeof(Floats));
    }
  }
}

// Step is how many groups share a scale.
template <Range Codes, size_t Step, size_t RowCount>
[[gnu::noinline]] void multiply_integer_tile(const PanelGroup* panel, const Product& product, const Tile& tile) {
  const char* x[RowCount];
  for (size_t t = 0; t < RowCount; ++t) {
    x[t] = row_at<const char>(product.x, tile.first_row + t) + tile.first_input / unit_width * sizeof(Rounded);
  }
  Floats sums[RowCount][2]{};
  for (size_t group = 0; group < tile.depth / group_width; group += Step, panel += Step) {
    const size_t at = group / lanes * sizeof(Rounded) + group % lanes * sizeof(uint32_t);
    Ints dots[RowCount][2]{};
#pragma GCC unroll 8
    for (size_t i = 0; i < 4 * Step; ++i) {
#pragma GCC unroll 8
      for (size_t t = 0; t < RowCount; ++t) {
        const Words inputs = Words{} + load_as<uint32_t>(x[t] + at + i % 4 * sizeof(Words) + i / 4 * sizeof(uint32_t));
        for (size_t s = 0; s < 2; ++s)
          dots[t][s] = add_products<Codes>(dots[t][s], panel[i / 4].side[s].codes.part[i % 4], inputs);
      }
    }
#pragma GCC unroll 8
    for (size_t t = 0; t < RowCount; ++t) {
      const auto scale = load_as<float>(x[t] + at + offsetof(Rounded, scale));
      const auto sum = load_as<float>(x[t] + at + offsetof(Rounded, sum));
      for (size_t s = 0; s < 2; ++s) {
        sums[t][s] += panel->side[s].bias * sum;
        sums[t][s] += panel->side[s].scale * scale * to_floats(finish_products<Codes>(dots[t][s]));
      }
    }
  }
  store_tile(sums, product.out, tile);
}

// For exact products: the same panel as floats.
inline void widen_panel(const PanelGroup* groups, size_t depth, Traits traits, float* panel) {
  for (size_t i = 0; i < depth; ++i) {
    const size_t part = traits.is_strided ? i % 4 : i / 4 % 4;
    const uint32_t byte = traits.is_strided ? i / 4 % 4 : i % 4;
    for (size_t s = 0; s < 2; ++s) {
      const Unpacked& weights = groups[i / group_width].side[s];
      const Words top = weights.codes.part[part] << (24 - 8 * byte);
      const Ints codes = full_range_offset == 0 ? as<Ints>(top) >> 24 : as<Ints>(top >> 24);
      store(panel + i * panel_width + s * lanes, weights.scale * to_floats(codes) + weights.bias);
    }
  }
}

}  // namespace strata::cpu::STRATA_ISA
