// `hc_read` and `hc_write`. A write that is read next is applied by the read's first kernel.
#include "plugins/gpu/ops/hyper_connections.hpp"

#include "plugins/gpu/device/float_formats.hpp"
#include "plugins/gpu/lowering/ops.hpp"
#include "plugins/gpu/ops/elementwise.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t stream_threads = 256;

struct StreamNorm {
  StreamRead read;
  Rows normed;
};

// Grid: (tokens, streams). Shared: the stream.
STRATA_KERNEL(stream_threads, 1) normalise_streams(const StreamNorm with) {
  const StreamRead& read = with.read;
  const uint32_t width = read.mix.width;
  auto* stream = reinterpret_cast<float*>(vendor::dynamic_shared());
  float squares = 0;
  if (width % 4 == 0) {
    for (uint32_t column = 4 * threadIdx.x; column < width; column += 4 * stream_threads) {
      const auto x = read.source.at<float4>(blockIdx.x, blockIdx.y, column);
      read.source.keep(blockIdx.x, blockIdx.y, column, x);
      store(stream + column, x);
      squares = dot(x, x, squares);
    }
  } else {
    for (uint32_t column = threadIdx.x; column < width; column += stream_threads) {
      stream[column] = read.source.at<float>(blockIdx.x, blockIdx.y, column);
      read.source.keep(blockIdx.x, blockIdx.y, column, stream[column]);
      squares += stream[column] * stream[column];
    }
  }
  const float scale = inverse_rms(block_sum(squares), width, read.epsilon);
  if (threadIdx.x == 0) read.inverse_rms[blockIdx.x * gridDim.y + blockIdx.y] = scale;
  for (uint32_t first = 0; first < width; first += stream_threads) {
    const uint32_t column = min(first + threadIdx.x, width - 1);
    with.normed.put(blockIdx.x, blockIdx.y * width + column,
                    stream[column] * scale * read.mix.norm[blockIdx.y * width + column], first + threadIdx.x < width);
  }
}

struct Written {
  StreamSource source;
  STRATA_INLINE float operator()(uint32_t token, uint32_t column) const {
    return source.at<float>(token, column / source.width, column % source.width);
  }
};

struct LowRank {
  Projection down;
  STRATA_INLINE float operator()(uint32_t token, uint32_t index) const { return silu(down.at(token, index)); }
};

struct WriteGate {
  Projection inject;
  STRATA_INLINE float operator()(uint32_t token, uint32_t index) const { return 2 * sigmoid(inject.at(token, index)); }
};

struct Mixed {
  StreamMix mix;
  const float* gate_inputs;  // [tokens, streams, width]
  STRATA_INLINE float operator()(uint32_t token, uint32_t column) const {
    return mix.at(token, column, mix.count, [&](uint32_t stream) {
      return gate_inputs[(size_t{token} * mix.count + stream) * mix.width + column];
    });
  }
};

// The normalised streams in the given forms.
Rows normalise(Lowering& to, const StreamRead& read, std::initializer_list<Form> forms) {
  constexpr uint32_t widest_stream = 12288;
  require(read.mix.width <= widest_stream, "hc_read",
          "streams of at most " + std::to_string(widest_stream) + " values");
  const uint32_t all_width = read.down.width;
  const bool has_whole_groups = read.mix.width % warp_size == 0;
  Rows normed{};
  for (const Form form : {Form::plain, Form::f16, Form::bf16, Form::quantised}) {
    const bool is_wanted = std::find(forms.begin(), forms.end(), form) != forms.end();
    if (has_whole_groups ? is_wanted : form == Form::plain)
      normed = to.scratch_rows(read.tokens, all_width, form, normed);
  }
  to.launch(normalise_streams, {read.tokens, read.mix.count}, stream_threads, StreamNorm{read, normed},
            read.mix.width * sizeof(float));
  if (has_whole_groups) return normed;
  Rows converted{};
  for (const Form form : forms) {
    if (form != Form::plain) converted = to.scratch_rows(read.tokens, all_width, form, converted);
  }
  convert_rows(to, normed.f32, read.tokens, converted);
  converted.f32 = normed.f32;
  converted.width = all_width;
  return converted;
}

// Returns the projections by `down` and by `inject`.
std::pair<Projection, Projection> project_streams(Lowering& to, const StreamRead& read) {
  const float inverse_count = 1.0F / static_cast<float>(read.mix.count);
  const bool is_appended = read.inject.rows == 0 || read.inject.type == read.down.type;
  const Form form = tiled_input_form(to, read.down);
  const bool is_fused = can_normalise_and_inject(read);
  const Rows normed = is_fused
                          ? to.scratch_rows(read.tokens, read.down.width, form)
                          : normalise(to, read, {form, is_appended ? form : input_form(to, read.inject, read.tokens)});
  const Projection injected = is_fused ? normalise_and_inject(to, read, normed) : Projection{};

  // Few rows and a long width: a split for each stream gives the device enough blocks.
  const uint32_t splits = read.mix.width % warp_size == 0 ? read.mix.count : 1;
  const Matrix appended = is_appended && !is_fused ? read.inject : Matrix{};
  const Rows sums = to.scratch_rows(size_t{read.tokens} * splits, read.down.rows + appended.rows, Form::plain);
  multiply_in_tiles(to, {TileJob::dense, read.down, appended, normed, sums, read.tokens, splits});
  const Projection down{sums.f32, splits, sums.width, inverse_count};
  if (is_fused) return {down, injected};
  if (is_appended) {
    return {down, {sums.f32 != nullptr ? sums.f32 + read.down.rows : nullptr, splits, sums.width, inverse_count}};
  }
  const Product inject{read.inject, to.scratch<float>(size_t{read.tokens} * read.inject.rows)};
  multiply(to, {&inject, 1}, normed, read.tokens);
  return {down, {inject.out, 1, read.inject.rows, inverse_count}};
}

// Stores the write gates, and returns the input of `up`.
Rows activate(Lowering& to, const StreamRead& read, Projection down, Projection inject, Form form) {
  if (read.inject.rows != 0)
    map_elements(to, read.tokens, {.f32 = read.gates, .width = read.mix.count}, WriteGate{inject});
  const Rows low = to.scratch_rows(read.tokens, read.down.rows, form);
  map_elements(to, read.tokens, low, LowRank{down});
  return low;
}

void mix_by_product(Lowering& to, const StreamRead& read, const Rows& low) {
  const Product up{read.up, to.scratch<float>(size_t{read.tokens} * read.up.rows)};
  multiply(to, {&up, 1}, low, read.tokens);
  map_elements(to, read.tokens, read.out, Mixed{read.mix, up.out});
}

void read_streams_in_tiles(Lowering& to, const StreamRead& read) {
  const auto [down, inject] = project_streams(to, read);
  const bool mixes_in_tiles = read.mix.count == 4 && read.mix.width % 4 == 0;
  const Form form = mixes_in_tiles ? tiled_input_form(to, read.up) : input_form(to, read.up, read.tokens);
  const Rows low = activate(to, read, down, inject, form);
  if (!mixes_in_tiles) return mix_by_product(to, read, low);
  multiply_in_tiles(to, {.job = TileJob::stream_mix,
                         .weight = read.up,
                         .x = low,
                         .out = read.out,
                         .tokens = read.tokens,
                         .mix = read.mix});
}

// For a decode step in any format: a tile would be mostly empty, and there would be few of them.
void read_streams_by_products(Lowering& to, const StreamRead& read) {
  const bool injects = read.inject.rows != 0;
  const Form form = input_form(to, read.down, read.tokens);
  const Rows normed = normalise(to, read, {form, injects ? input_form(to, read.inject, read.tokens) : form});
  const Product products[] = {{read.down, to.scratch<float>(size_t{read.tokens} * read.down.rows)},
                              {read.inject, to.scratch<float>(size_t{read.tokens} * read.inject.rows)}};
  multiply(to, {products, injects ? 2U : 1U}, normed, read.tokens);
  const auto projection = [&](const Product& product) {
    return Projection{product.out, 1, product.weight.rows, 1.0F / static_cast<float>(read.mix.count)};
  };
  mix_by_product(
      to, read,
      activate(to, read, projection(products[0]), projection(products[1]), input_form(to, read.up, read.tokens)));
}

StreamSource source_of(Lowering& to, const strata_op_hc_write& write) {
  return {to.data(write.streams),        to.data(write.y),         to.data(write.gates), to.data(write.out),
          to.value(write.gates).columns, to.value(write.y).columns};
}

void read_streams(Lowering& to, const strata_op_hc_read& op, const StreamSource& source) {
  const uint32_t tokens = to.value(op.out).rows;
  auto* inverse_rms = to.scratch<float>(size_t{tokens} * source.count);
  const StreamRead read{source,
                        {to.data(op.streams), inverse_rms, to.data(op.norm), source.count, source.width},
                        inverse_rms,
                        to.matrix(op.down),
                        to.matrix(op.inject),
                        to.matrix(op.up),
                        to.output(op.out),
                        to.data(op.gates),
                        tokens,
                        op.epsilon};
  if (read_streams_with_q8(to, read) || read_streams_of_step(to, read)) return;
  tokens <= step_rows_limit ? read_streams_by_products(to, read) : read_streams_in_tiles(to, read);
}

}  // namespace

void lower(Lowering& to, const strata_op_hc_read& op) {
  const uint32_t width = to.value(op.out).columns;
  read_streams(to, op, {.streams = to.data(op.streams), .count = to.value(op.streams).columns / width, .width = width});
}

void lower(Lowering& to, const strata_op_hc_write& op) {
  const StreamSource source = source_of(to, op);
  const auto* read = to.next<strata_op_hc_read>();
  if (read != nullptr && read->streams == op.out && to.value(read->out).columns == source.width) {
    to.fuse_next();
    return read_streams(to, *read, source);
  }
  map_elements(to, to.value(op.out).rows, to.input(op.out, Form::plain), Written{source});
}

}  // namespace strata::gpu
