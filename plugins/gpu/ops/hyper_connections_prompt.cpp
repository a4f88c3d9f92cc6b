// The first kernel of a prompt's `hc_read`, at the usual shapes. It is bound by memory, so a thread keeps its four
// columns of the weights in registers for many tokens, and those of a stream between the norm's two passes.
#include "plugins/gpu/device/float_formats.hpp"
#include "plugins/gpu/ops/hyper_connections.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t most_threads = 768;
constexpr uint32_t most_inject_rows = 4;
constexpr uint32_t tokens_in_flight = 3;               // whose loads are in flight together
constexpr uint32_t token_sums = 1 + most_inject_rows;  // of the squares, then with each row of `inject`

struct NormAndInject {
  StreamRead read;
  Rows normed;
  float* injected;  // [tokens, streams, inject.rows]: each stream's share
};

// Grid: (streams, blocks that take turns with the batches of tokens). A thread for every four columns.
STRATA_KERNEL(most_threads, 1) normalise_batches(const NormAndInject with) {
  __shared__ float of_warp[2][tokens_in_flight * token_sums][most_threads / warp_size + 1];
  const StreamRead& read = with.read;
  const Matrix& inject = read.inject;
  const uint32_t stream = blockIdx.x;
  const bool is_inside = 4 * threadIdx.x < read.mix.width;
  const uint32_t column = is_inside ? 4 * threadIdx.x : 0;
  const uint32_t wide_column = stream * read.mix.width + column;
  const auto norm = load<float4>(read.mix.norm + wide_column);
  float4 weights[most_inject_rows] = {};  // with the norm's
  STRATA_UNROLL
  for (uint32_t row = 0; row < most_inject_rows; ++row) {
    if (row >= inject.rows) continue;
    visit_float_type(inject.type, [&](auto format) {
      weights[row] = format.decode(format.fetch(inject.data + row * inject.row_bytes, wide_column / 4)) * norm;
    });
  }

  for (uint32_t first = blockIdx.y * tokens_in_flight, now = 0; first < read.tokens;
       first += gridDim.y * tokens_in_flight, now ^= 1) {
    float4 x[tokens_in_flight];
    STRATA_UNROLL
    for (uint32_t t = 0; t < tokens_in_flight; ++t)
      x[t] = read.source.at<float4>(min(first + t, read.tokens - 1), stream, column);
    if (const uint32_t next = first + gridDim.y * tokens_in_flight + lane_index() % 8;
        lane_index() % 8 < tokens_in_flight && next < read.tokens)
      vendor::prefetch(read.source.streams + size_t{next} * with.normed.width + wide_column);
    float sums[tokens_in_flight * token_sums];
    STRATA_UNROLL
    for (uint32_t i = 0; i < tokens_in_flight * token_sums; ++i) {
      const float4 own = x[i / token_sums];
      sums[i] =
          is_inside ? dot(own, i % token_sums == 0 ? own : weights[(i - 1) % token_sums % most_inject_rows], 0) : 0.0F;
    }
    scatter_sums<warp_size>(sums, [&](uint32_t i, float sum) { of_warp[now][i][warp_index()] = sum; });
    __syncthreads();

    const auto total = [&](uint32_t i) {
      return warp_sum(lane_index() < warp_count() ? of_warp[now][i][lane_index()] : 0.0F);
    };
    STRATA_UNROLL
    for (uint32_t t = 0; t < tokens_in_flight; ++t) {
      const uint32_t token = first + t;
      if (token >= read.tokens) break;
      const float scale = inverse_rms(total(t * token_sums), read.mix.width, read.epsilon);
      const uint32_t index = token * gridDim.x + stream;
      if (threadIdx.x == 0) read.inverse_rms[index] = scale;
      if (is_inside) read.source.keep(token, stream, column, x[t]);
      with.normed.put(token, wide_column, x[t] * scale * norm, is_inside ? 4 : 0);
      for (uint32_t row = warp_index(); row < inject.rows; row += warp_count()) {
        const float sum = total(t * token_sums + 1 + row);
        if (lane_index() == 0) with.injected[index * inject.rows + row] = sum * scale;
      }
    }
  }
}

}  // namespace

bool can_normalise_and_inject(const StreamRead& read) {
  return read.mix.width % warp_size == 0 && read.mix.width <= 4 * most_threads &&
         (read.inject.rows == 0 || (is_float_type(read.inject.type) && read.inject.rows <= most_inject_rows));
}

Projection normalise_and_inject(Lowering& to, const StreamRead& read, const Rows& normed) {
  const uint32_t streams = read.mix.count;
  auto* injected = to.scratch<float>(size_t{read.tokens} * streams * read.inject.rows);
  const uint32_t blocks =
      std::min(ceil_div(read.tokens, tokens_in_flight), ceil_div(4 * to.multiprocessors(), streams));
  to.launch(normalise_batches, {streams, blocks}, ceil_div(read.mix.width / 4, warp_size) * warp_size,
            NormAndInject{read, normed, injected});
  return {injected, streams, read.inject.rows, 1.0F / static_cast<float>(streams)};
}

}  // namespace strata::gpu
