// Tiled products with many tokens. Every tile of tokens would gather and decode the same weights again, so they
// are unpacked once, into an order that the tiles read with a few wide loads.
#include "plugins/gpu/products/integer_core.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t unpack_threads = 256;
constexpr uint32_t unpacked_run_rows = decoded_rows_per_warp;

// A block is one group of `unpacked_run_rows` rows: their first 16 codes, their second, and then each scale and each
// bias. A lane takes the row that it has in the tiles.
template <int Parts, bool HasBias>
struct UnpackedFormat {
  static constexpr int parts = Parts;
  static constexpr bool has_bias = HasBias;
  static constexpr uint32_t block_groups = 1;
  static constexpr uint32_t block_bytes = unpacked_run_rows * (group_size + sizeof(float) * Parts * (HasBias ? 2 : 1));
  using Raw = Group;

  STRATA_INLINE static uint32_t codes_offset(uint32_t half) {
    return (half * unpacked_run_rows + lane_index() % unpacked_run_rows) * 16;
  }
  STRATA_INLINE static uint32_t float_offset(uint32_t index) {
    return unpacked_run_rows * group_size + (index * unpacked_run_rows + lane_index() % unpacked_run_rows) * 4;
  }

  STRATA_INLINE static Group fetch(const uint8_t* block, uint32_t /*g*/) {
    const auto [low] = load_words<4, 16>(block + codes_offset(0));
    const auto [high] = load_words<4, 16>(block + codes_offset(1));
    Group group{{{low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}}, {}, {}};
    STRATA_UNROLL
    for (uint32_t part = 0; part < Parts; ++part) {
      group.scale[part] = load<float>(block + float_offset(part));
      if constexpr (HasBias) group.bias[part] = load<float>(block + float_offset(Parts + part));
    }
    return group;
  }
  STRATA_INLINE static Group decode(const Group& group, uint32_t /*g*/) { return group; }

  STRATA_INLINE static void put(uint8_t* block, const Group& group) {
    const auto& at = group.codes.at;
    store(block + codes_offset(0), uint4{at[0], at[1], at[2], at[3]});
    store(block + codes_offset(1), uint4{at[4], at[5], at[6], at[7]});
    STRATA_UNROLL
    for (uint32_t part = 0; part < Parts; ++part) {
      store(block + float_offset(part), group.scale[part]);
      if constexpr (HasBias) store(block + float_offset(Parts + part), group.bias[part]);
    }
  }
};

template <class Format>
using Unpacked = UnpackedFormat<Format::parts, Format::has_bias>;

struct Unpacking {
  Matrix weight;
  uint8_t* blocks;  // [runs of rows, groups]
};

// Grid: (runs of rows, blocks of groups). The last run is filled up with the last row.
STRATA_KERNEL(unpack_threads, 2) unpack_weights(const Unpacking with) {
  const Matrix& weight = with.weight;
  const uint32_t groups = weight.width / group_size;
  const uint32_t row = min(blockIdx.x * unpacked_run_rows + threadIdx.x % unpacked_run_rows, weight.rows - 1);
  const uint32_t group = (blockIdx.y * unpack_threads + threadIdx.x) / unpacked_run_rows;
  if (group >= groups) return;
  visit_quant_format(weight.type, [&](auto format) {
    using Format = decltype(format);
    Unpacked<Format>::put(
        with.blocks + (size_t{blockIdx.x} * groups + group) * Unpacked<Format>::block_bytes,
        decode_group<Format>(fetch_group<Format>(weight.data + size_t{row} * weight.row_bytes, group), group));
  });
}

template <class Format>
void launch_unpacked(Lowering& to, TiledProduct product) {
  Matrix& weight = product.weight;
  const uint32_t runs = ceil_div(weight.rows, unpacked_run_rows);
  const uint32_t groups = weight.width / group_size;
  auto* blocks = to.scratch<uint8_t>(size_t{runs} * groups * Format::block_bytes);
  to.launch(unpack_weights, {runs, ceil_div(groups * unpacked_run_rows, unpack_threads)}, unpack_threads,
            Unpacking{weight, blocks});
  weight.data = blocks;
  weight.row_bytes = groups * Format::block_bytes / unpacked_run_rows;
  product.interleaved_rows = unpacked_run_rows;
  launch_tiles<IntegerCore<Format>>(to, product);
}

template <class... Formats>
bool launch_unpacked(Lowering& to, const TiledProduct& product, FormatList<Formats...> /*family*/) {
  return ((product.weight.type == Formats::type && (launch_unpacked<Unpacked<Formats>>(to, product), true)) || ...);
}

}  // namespace

bool launch_unpacked_tiles(Lowering& to, const TiledProduct& product) {
  constexpr uint32_t fewest_tokens = 4 * tile_tokens;
  constexpr size_t most_weights = size_t{1} << 26;  // which bounds the workspace that it takes
  // A tile's rows must be whole runs.
  const bool has_runs =
      product.job == TileJob::dense || (product.job == TileJob::stream_mix && product.mix.width % warp_size == 0);
  if (!has_runs || product.appended.rows != 0 || product.tokens < fewest_tokens ||
      size_t{product.weight.rows} * product.weight.width > most_weights) {
    return false;
  }
  return launch_unpacked(to, product, ScalarFormats{}) || launch_unpacked(to, product, KFormats{}) ||
         launch_unpacked(to, product, VectorFormats{});
}

}  // namespace strata::gpu
