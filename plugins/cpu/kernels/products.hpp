// Chooses the kernels for a product, and blocks it for the caches.
#pragma once

#include "plugins/cpu/kernels/integer_products.hpp"

namespace strata::cpu::STRATA_ISA {

constexpr size_t direct_tile_rows = lanes == 4 ? 1 : 4;  // more rows gain the portable kernels little
// A tile of inputs meets this many outputs while it is in the nearest cache.
constexpr size_t pass_width = 128;
constexpr size_t pass_panels = pass_width / panel_width;

struct ProductScratch {
  float floats[pass_panels][panel_depth * panel_width];
  PanelGroup groups[pass_panels][panel_depth / group_width];
  UnpackedRows rows;
};
static_assert(sizeof(ProductScratch) <= thread_scratch_bytes);

// What depends on the weights' format.
struct FormatKernels {
  using Direct = void (*)(const Product&, size_t first_row, size_t first_output, size_t end_output);
  using IntegerTile = void (*)(const PanelGroup*, const Product&, const Tile&);

  Direct direct[direct_tile_rows];  // for 1, 2, ... rows
  // Floats have the first, quantised formats the others.
  void (*pack)(const Product&, const Tile&, float* panel);
  void (*unpack)(const Product&, size_t first_output, const Tile&, UnpackedRows&);
  IntegerTile integer_tile[integer_tile_rows];
};

template <strata_type Type>
void pack_weights(const Product& product, const Tile& tile, float* panel) {
  const uint8_t* rows[panel_width];
  for (size_t n = 0; n < panel_width; ++n) {
    rows[n] = weight_row(product, tile.first_output + n) + tile.first_input * element_bytes<Type>;
  }
  pack_float_panel(
      tile.depth, panel, [&](size_t n, size_t first, size_t count) __attribute__((always_inline)) {
        return load_weights<Type>(rows[n], first, count);
      });
}

template <strata_type Type, size_t RowCount = 1>
constexpr FormatKernels format_kernels(FormatKernels found = {}) {
  if constexpr (sdk::is_quantised(Type)) {
    constexpr size_t step = traits_of(Type).has_paired_groups ? 2 : 1;
    constexpr Range range = range_of(traits_of(Type).largest_code, 4 * step);
    found.unpack = unpack_rows<Type>;
    if constexpr (RowCount <= direct_tile_rows) found.direct[RowCount - 1] = multiply_integers_directly<Type, RowCount>;
    found.integer_tile[RowCount - 1] = multiply_integer_tile<range, step, RowCount>;
  } else {
    found.pack = pack_weights<Type>;
    if constexpr (RowCount <= direct_tile_rows) found.direct[RowCount - 1] = multiply_floats_directly<Type, RowCount>;
  }
  static_assert(direct_tile_rows <= integer_tile_rows);
  if constexpr (RowCount < integer_tile_rows) return format_kernels<Type, RowCount + 1>(found);
  return found;
}

template <size_t Index = 0>
STRATA_INLINE const FormatKernels& kernels_for(strata_type type) {
  constexpr strata_type candidate = sdk::weight_formats[Index].type;
  if constexpr (Index + 1 < sdk::weight_formats.size()) {
    if (type != candidate) return kernels_for<Index + 1>(type);
  }
  static constexpr FormatKernels found = format_kernels<candidate>();
  return found;
}

// With several tiles of rows, a few outputs at a time, whose weights then come from the cache.
inline void multiply_directly(const FormatKernels& format, const Product& product, size_t first_output,
                              size_t end_output) {
  const size_t step = product.rows <= direct_tile_rows ? end_output - first_output : 16;
  for (size_t first = first_output; first < end_output; first += step) {
    for_row_tiles<direct_tile_rows>(product.rows, [&](size_t first_row, auto count) {
      format.direct[count.value - 1](product, first_row, first, smaller(first + step, end_output));
    });
  }
}

// Prefetches the weights of a pass in portions, so that they arrive while the pass before it is multiplied.
class Lookahead {
 public:
  Lookahead(const Product& product, const Tile& pass, size_t portions)
      : product_(product),
        output_(pass.first_output),
        end_output_(pass.first_output + pass.width),
        portion_rows_((pass.width + portions - 1) / portions),
        first_byte_(product.weight_row_bytes * pass.first_input / product.inputs),
        end_byte_(product.weight_row_bytes * (pass.first_input + pass.depth) / product.inputs) {}

  void fetch_portion() {
    for (const size_t end = smaller(end_output_, output_ + portion_rows_); output_ < end; ++output_) {
      const uint8_t* row = weight_row(product_, output_);
      for (size_t at = first_byte_; at < end_byte_; at += cache_line_bytes) prefetch(row, at);
      prefetch(row, end_byte_ - 1);
    }
  }

 private:
  const Product& product_;
  size_t output_;
  size_t end_output_;
  size_t portion_rows_;
  size_t first_byte_;
  size_t end_byte_;
};

// A pass is as wide as several panels.
inline void multiply_pass(const FormatKernels& format, const Product& product, const Tile& pass, const Tile& next,
                          ProductScratch& scratch) {
  const size_t panel_count = (pass.width + panel_width - 1) / panel_width;
  const auto tile_of = [&](size_t panel, size_t first_row) {
    const size_t first = panel * panel_width;
    return Tile{
        first_row, pass.first_input, pass.depth, pass.first_output + first, smaller(panel_width, pass.width - first),
        pass.adds};
  };
  for (size_t panel = 0; panel < panel_count; ++panel) {
    const Tile tile = tile_of(panel, 0);
    if (format.pack != nullptr) {
      format.pack(product, tile, scratch.floats[panel]);
      continue;
    }
    for (size_t side = 0; side < 2; ++side) {
      format.unpack(product, tile.first_output + side * lanes, tile, scratch.rows);
      transpose_rows(scratch.rows, tile.depth, side, scratch.groups[panel]);
    }
    if (!product.is_rounded)
      widen_panel(scratch.groups[panel], tile.depth, traits_of(product.type), scratch.floats[panel]);
  }

  const size_t tile_rows = product.is_rounded ? integer_tile_rows : float_tile_rows;
  Lookahead lookahead(product, next, panel_count * ((product.rows + tile_rows - 1) / tile_rows));
  if (product.is_rounded) {
    for_row_tiles<integer_tile_rows>(product.rows, [&](size_t first_row, auto count) {
      for (size_t panel = 0; panel < panel_count; ++panel) {
        lookahead.fetch_portion();
        format.integer_tile[count.value - 1](scratch.groups[panel], product, tile_of(panel, first_row));
      }
    });
  } else {
    for_row_tiles<float_tile_rows>(product.rows, [&](size_t first_row, auto count) {
      for (size_t panel = 0; panel < panel_count; ++panel) {
        lookahead.fetch_portion();
        multiply_float_tile<count.value>(scratch.floats[panel], product.x, product.out, tile_of(panel, first_row));
      }
    });
  }
}

inline void multiply(const Product& product, size_t first_output, size_t end_output, void* scratch) {
  const FormatKernels& format = kernels_for(product.type);
  const bool has_direct = product.is_rounded || format.pack != nullptr;
  if (has_direct && (product.rows <= most_direct_rows || product.outputs < lanes)) {
    return multiply_directly(format, product, first_output, end_output);
  }
  // Few rows fit in the nearest cache together with one panel.
  const size_t width = product.rows <= 32 ? panel_width : pass_width;
  const auto pass_at = [&](size_t output, size_t input) {
    return Tile{
        0, input, smaller(panel_depth, product.inputs - input), output, smaller(width, end_output - output), input > 0};
  };
  for (Tile pass = pass_at(first_output, 0); pass.width > 0;) {
    const size_t end_input = pass.first_input + pass.depth;
    const Tile next =
        end_input < product.inputs ? pass_at(pass.first_output, end_input) : pass_at(pass.first_output + pass.width, 0);
    multiply_pass(format, product, pass, next, *static_cast<ProductScratch*>(scratch));
    pass = next;
  }
}

}  // namespace strata::cpu::STRATA_ISA
