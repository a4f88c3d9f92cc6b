// `hc_read` for a window, in two launches. Every block redoes the little work on the activations, which costs
// less than a launch. The norm's scale is applied after the product, one stream at a time.
#include "plugins/gpu/device/float_formats.hpp"
#include "plugins/gpu/ops/hyper_connections.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t down_threads = 640;
constexpr uint32_t down_lanes_per_row = 64;
constexpr uint32_t down_rows = down_threads / down_lanes_per_row;
constexpr uint32_t up_threads = 1024;
constexpr uint32_t up_lanes = 8;
constexpr size_t window_shared_limit_bytes = size_t{60} << 10;

struct WindowRead {
  StreamRead read;
  float* partial;  // [tokens, streams, rows of down and inject]
};

// Grid: (blocks of rows, streams, batches of tokens). Shared: the batch's stream times its norm, [Tokens, width].
template <int Tokens>
STRATA_KERNEL(down_threads, 1)
project_down(const WindowRead with) {
  const StreamRead& read = with.read;
  const uint32_t width = read.source.width;
  const uint32_t stream = blockIdx.y;
  const uint32_t first_token = blockIdx.z * Tokens;
  const uint32_t count = min(read.tokens - first_token, uint32_t{Tokens});

  const uint32_t rows = read.down.rows + read.inject.rows;
  const uint32_t lane = threadIdx.x % down_lanes_per_row;
  const uint32_t row = min(blockIdx.x * down_rows + threadIdx.x / down_lanes_per_row, rows - 1);
  const Matrix matrix = row < read.down.rows ? read.down : read.inject;
  const uint32_t share_bytes = matrix.row_bytes / read.source.count;
  const uint8_t* weights =
      matrix.data + size_t{row < read.down.rows ? row : row - read.down.rows} * matrix.row_bytes + stream * share_bytes;
  prefetch_row(weights, share_bytes, lane, down_lanes_per_row);

  auto* normed = reinterpret_cast<float*>(vendor::dynamic_shared());
  float squares[Tokens] = {};
  for (uint32_t column = 4 * threadIdx.x; column < width; column += 4 * down_threads) {
    const auto norm = load<float4>(read.mix.norm + stream * width + column);
    STRATA_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const auto x =
          read.source.at<float4>(first_token + min(t, count - 1), stream, column, blockIdx.x == t % gridDim.x);
      squares[t] = dot(x, x, squares[t]);
      store(normed + t * width + column, float4{x.x * norm.x, x.y * norm.y, x.z * norm.z, x.w * norm.w});
    }
  }
  __syncthreads();
  float sums[Tokens] = {};
  add_float_dots(matrix.type, weights, width, lane, down_lanes_per_row, normed, count, sums);

  constexpr uint32_t warps = down_threads / warp_size;
  __shared__ float warp_squares[Tokens][warps];
  __shared__ float warp_sums[Tokens][warps];
  STRATA_UNROLL
  for (uint32_t t = 0; t < Tokens; ++t) {
    const float2 of_warp{warp_sum(squares[t]), warp_sum(sums[t])};
    if (lane_index() != 0) continue;
    warp_squares[t][warp_index()] = of_warp.x;
    warp_sums[t][warp_index()] = of_warp.y;
  }
  __syncthreads();
  const uint32_t t = warp_index();
  if (t >= count) return;
  const float scale =
      inverse_rms(warp_sum(lane_index() < warps ? warp_squares[t][lane_index()] : 0.0F), width, read.epsilon);
  const uint32_t index = (first_token + t) * read.source.count + stream;
  const uint32_t own_row = blockIdx.x * down_rows + lane_index();
  if (own_row == 0) read.inverse_rms[index] = scale;
  if (lane_index() < down_rows && own_row < rows) {
    with.partial[index * rows + own_row] =
        scale * (warp_sums[t][2 * lane_index()] + warp_sums[t][2 * lane_index() + 1]);
  }
}

// Grid: (groups of 32 columns, batches of tokens). Shared: [Tokens, rank], then [Tokens, streams, 32].
template <int Tokens>
STRATA_KERNEL(up_threads, 1)
project_up(const WindowRead with) {
  const StreamRead& read = with.read;
  const uint32_t streams = read.mix.count;
  const uint32_t rank = read.down.rows;
  const uint32_t first_token = blockIdx.y * Tokens;
  const uint32_t count = min(read.tokens - first_token, uint32_t{Tokens});
  const uint32_t lane = threadIdx.x % up_lanes;
  const auto weights_of = [&](uint32_t local_row) {
    const uint32_t column = min(blockIdx.x * warp_size + local_row % warp_size, read.mix.width - 1);
    return read.up.data + size_t{local_row / warp_size * read.mix.width + column} * read.up.row_bytes;
  };
  const uint32_t local_rows = streams * warp_size;
  prefetch_row(weights_of(min(threadIdx.x / up_lanes, local_rows - 1)), read.up.row_bytes, lane, up_lanes);

  auto* low = reinterpret_cast<float*>(vendor::dynamic_shared());
  float* gate_inputs = low + Tokens * rank;
  const uint32_t rows = rank + read.inject.rows;
  const Projection down{with.partial, streams, rows, 1.0F / static_cast<float>(streams)};
  for (uint32_t i = threadIdx.x; i < count * rows; i += up_threads) {
    const uint32_t t = i / rows;
    const uint32_t row = i % rows;
    const float projected = down.at(first_token + t, row);
    if (row < rank) {
      low[t * rank + row] = silu(projected);
    } else if (blockIdx.x == 0) {
      read.gates[(first_token + t) * streams + row - rank] = 2 * sigmoid(projected);
    }
  }
  __syncthreads();
  for (uint32_t local_row = threadIdx.x / up_lanes; local_row < local_rows; local_row += up_threads / up_lanes) {
    float sums[Tokens] = {};
    add_float_dots(read.up.type, weights_of(local_row), rank, lane, up_lanes, low, count, sums);
    STRATA_UNROLL
    for (uint32_t t = 0; t < Tokens; ++t) {
      const float sum = warp_sum(sums[t], up_lanes);
      if (lane == 0) gate_inputs[t * local_rows + local_row] = sum;
    }
  }
  __syncthreads();
  const uint32_t t = warp_index();
  if (t >= count) return;
  const uint32_t column = blockIdx.x * warp_size + lane_index();
  read.out.put(first_token + t, column, read.mix.at(first_token + t, column, [&](uint32_t stream) {
    return gate_inputs[t * local_rows + stream * warp_size + lane_index()];
  }));
}

template <int Tokens>
bool launch_window_read(Lowering& to, const StreamRead& read) {
  const uint32_t streams = read.mix.count;
  const size_t down_shared_bytes = size_t{Tokens} * read.mix.width * sizeof(float);
  const size_t up_shared_bytes = size_t{Tokens} * (read.down.rows + streams * warp_size) * sizeof(float);
  if (std::max(down_shared_bytes, up_shared_bytes) > window_shared_limit_bytes) return false;
  const uint32_t rows = read.down.rows + read.inject.rows;
  const uint32_t batches = ceil_div(read.tokens, Tokens);
  const WindowRead with{read, to.scratch<float>(size_t{read.tokens} * streams * rows)};
  to.launch(project_down<Tokens>, {ceil_div(rows, down_rows), streams, batches}, down_threads, with, down_shared_bytes);
  to.launch(project_up<Tokens>, {ceil_div(read.mix.width, warp_size), batches}, up_threads, with, up_shared_bytes);
  return true;
}

bool is_read_in_shares(const Matrix& matrix, uint32_t share_width) {
  return matrix.rows == 0 ||
         (is_read_as_floats(matrix.type) && share_width % std::max(4U, sdk::format_of(matrix.type).block_weights) == 0);
}

}  // namespace

bool read_streams_of_window(Lowering& to, const StreamRead& read) {
  if (read.tokens > window_rows_limit || !is_read_in_shares(read.down, read.mix.width) ||
      !is_read_in_shares(read.inject, read.mix.width) || !is_read_in_shares(read.up, read.up.width)) {
    return false;
  }
  return read.tokens == 1 ? launch_window_read<1>(to, read) : launch_window_read<4>(to, read);
}

}  // namespace strata::gpu
