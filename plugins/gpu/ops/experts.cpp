// `experts`: groups the (row, choice) pairs by expert, and multiplies the groups.
#include "plugins/gpu/device/words.hpp"
#include "plugins/gpu/lowering/ops.hpp"
#include "plugins/gpu/ops/elementwise.hpp"
#include "plugins/gpu/ops/host_share.hpp"
#include "plugins/gpu/products/products.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t grouping_threads = 512;
constexpr uint32_t most_experts = 4096;
constexpr uint32_t not_on_device = ~0U;

struct Grouping {
  const uint32_t* choices;  // [pairs]
  const strata_expert_place* places;
  ExpertGroups groups;
  uint32_t* host_marks;  // [pairs + 1]
  uint32_t pairs;
  uint32_t expert_count;
  uint32_t tile_pairs;
  Mailbox mailbox;
  ExpertGroups shared_groups;  // without tiles if there is no shared expert
  ExpertTile shared;           // its matrices and all rows
  uint32_t wave;
};

STRATA_INLINE void list_shared_tiles(const Grouping& with) {
  if (threadIdx.x < with.shared.count) with.shared_groups.pair_of_slot[threadIdx.x] = threadIdx.x;
  if (threadIdx.x >= with.shared_groups.tile_limit) return;
  const ExpertTile& all = with.shared;
  const uint32_t first_slot = threadIdx.x * with.tile_pairs;
  with.shared_groups.tiles[threadIdx.x] = {
      all.gate, all.up, all.down, nullptr, first_slot, min(all.count - first_slot, with.tile_pairs), all.wave};
}

constexpr uint32_t place_lanes = 8;
constexpr uint32_t place_words = sizeof(strata_expert_place) / sizeof(uint64_t);

// For all waves. The order of tiles and of pairs varies, but no result depends on it.
// Shared: for each expert its pairs' count, and later its next free slot; then the list of chosen experts.
STRATA_INLINE void list_tiles(const Grouping& with) {
  const uint32_t ticket = with.mailbox.ticket();
  auto* of_expert = reinterpret_cast<uint32_t*>(vendor::dynamic_shared());
  uint32_t* chosen = of_expert + with.expert_count;
  __shared__ struct {
    uint32_t chosen, slots, front_tiles, back_tiles;
    bool has_places;
  } found;
  const auto expert_of = [&](uint32_t pair) { return min(with.choices[pair], with.expert_count - 1); };
  for (uint32_t expert = threadIdx.x; expert < with.expert_count; expert += grouping_threads) of_expert[expert] = 0;
  if (threadIdx.x == 0) found = {};
  list_shared_tiles(with);
  __syncthreads();
  STRATA_UNROLL_BY(1)
  for (uint32_t pair = threadIdx.x; pair < with.pairs; pair += grouping_threads) {
    if (atomicAdd(&of_expert[expert_of(pair)], 1U) == 0) chosen[atomicAdd(&found.chosen, 1U)] = expert_of(pair);
  }
  if (threadIdx.x == grouping_threads - 1) found.has_places = with.mailbox.wait(&strata_mailbox::placed, ticket);
  __syncthreads();

  // Neighbouring lanes read a place, so that it crosses the bus as one request.
  __shared__ uint64_t words[grouping_threads];
  const uint32_t word = threadIdx.x % place_lanes;
  const uint32_t tile_end = with.groups.tile_limit;
  for (uint32_t first = 0; first < found.chosen; first += grouping_threads / place_lanes) {
    const uint32_t index = first + threadIdx.x / place_lanes;
    const uint32_t expert = chosen[min(index, found.chosen - 1)];
    vendor::sync_warp();
    if (found.has_places && index < found.chosen && word < place_words) {
      words[threadIdx.x] = vendor::load_coherent(reinterpret_cast<const uint64_t*>(with.places + expert) + word);
    }
    vendor::sync_warp();
    if (word != 0 || index >= found.chosen) continue;
    const uint32_t count = of_expert[expert];
    const auto place = load<strata_expert_place>(words + threadIdx.x);
    of_expert[expert] = not_on_device;
    if (!found.has_places || place.wave == STRATA_WAVE_HOST) continue;
    of_expert[expert] = atomicAdd(&found.slots, count);
    const uint32_t tiles = ceil_div(count, with.tile_pairs);
    const bool is_decode = with.tile_pairs != tile_tokens;
    const bool is_in_front = place.source == nullptr || !is_decode;
    ExpertTile* next_tile = with.groups.tiles + (is_in_front ? atomicAdd(&found.front_tiles, tiles)
                                                             : tile_end - tiles - atomicAdd(&found.back_tiles, tiles));
    STRATA_UNROLL_BY(1)
    for (uint32_t done = 0; done < count; done += with.tile_pairs) {
      *next_tile++ = {static_cast<uint8_t*>(place.gate),
                      static_cast<uint8_t*>(place.up),
                      static_cast<uint8_t*>(place.down),
                      done == 0 || is_decode ? static_cast<const uint8_t*>(place.source) : nullptr,
                      of_expert[expert] + done,
                      min(count - done, with.tile_pairs),
                      place.wave};
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    const HostShare share = found.slots == with.pairs ? host_share_ready : host_share_pending;
    with.host_marks[with.pairs] = found.has_places ? share : host_share_lost;
    *with.groups.counts = {found.front_tiles, found.back_tiles, 0};
  }
  STRATA_UNROLL_BY(1)
  for (uint32_t i = found.front_tiles + threadIdx.x; i < tile_end - found.back_tiles; i += grouping_threads) {
    with.groups.tiles[i] = {};
  }
  STRATA_UNROLL_BY(1)
  for (uint32_t pair = threadIdx.x; pair < with.pairs; pair += grouping_threads) {
    uint32_t& next_slot = of_expert[expert_of(pair)];
    const bool is_on_host = atomicAdd(&next_slot, 0U) == not_on_device;
    with.host_marks[pair] = is_on_host ? 1 : 0;
    if (!is_on_host) with.groups.pair_of_slot[atomicAdd(&next_slot, 1U)] = pair;
  }
}

STRATA_INLINE void list_wave(const ExpertGroups& groups, uint32_t wave) {
  __shared__ uint32_t count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < groups.counts->cached; i += grouping_threads) {
    if (groups.tiles[i].wave == wave) groups.wave_tiles[atomicAdd(&count, 1U)] = i;
  }
  __syncthreads();
  if (threadIdx.x == 0) groups.counts->in_wave = count;
}

// One block.
STRATA_KERNEL(grouping_threads, 1) group_pairs(const Grouping with) {
  if (with.wave == 0) list_tiles(with);
  if (with.groups.wave_tiles != nullptr) list_wave(with.groups, with.wave);
}

STRATA_INLINE void fetch_matrix(const ExpertProducts& with, const ExpertTile& tile) {
  uint8_t* matrix = blockIdx.y == 0 ? tile.gate : (blockIdx.y == 1 ? tile.up : tile.down);
  const auto bytes_of = [](const Matrix& shape) { return size_t{shape.rows} * shape.row_bytes; };
  const size_t gate_bytes = bytes_of(with.gate_up);
  const size_t up_bytes = with.own_up.rows != 0 ? bytes_of(with.own_up) : gate_bytes;
  const size_t down_bytes = bytes_of(with.down);
  block_copy(matrix, tile.source + (matrix - tile.gate),
             blockIdx.y == 0 ? gate_bytes : (blockIdx.y == 1 ? up_bytes : down_bytes));
}

// Grid: (shares of the wave's tiles, the three matrices).
STRATA_KERNEL(grouping_threads, 1) fetch_experts(const ExpertProducts with) {
  for (uint32_t i = blockIdx.x; i < with.groups.counts->in_wave; i += gridDim.x) {
    const ExpertTile tile = with.groups.tiles[with.groups.wave_tiles[i]];
    if (tile.source != nullptr) fetch_matrix(with, tile);
  }
}

// Fills in the groups of both.
void group_by_expert(Lowering& to, const strata_op_experts& op, uint32_t tile_pairs, ExpertProducts& routed,
                     ExpertProducts& shared, const ExpertTile& shared_tile) {
  require(op.expert_count <= most_experts, "experts", "at most " + std::to_string(most_experts) + " experts per layer");
  const strata_value& choices = to.value(op.choices);
  const uint32_t pairs = choices.rows * choices.columns;
  const uint32_t tile_limit = std::min(pairs, op.expert_count + pairs / tile_pairs);
  routed.groups = {to.scratch<ExpertTile>(tile_limit),
                   to.scratch<uint32_t>(pairs),
                   tile_limit,
                   choices.columns,
                   to.scratch<TileCounts>(1),
                   tile_pairs == tile_tokens ? to.scratch<uint32_t>(tile_limit) : nullptr};
  const uint32_t shared_tiles = ceil_div(shared_tile.count, tile_pairs);
  shared.groups = {to.scratch<ExpertTile>(shared_tiles), to.scratch<uint32_t>(shared_tile.count), shared_tiles, 1};
  to.launch(group_pairs, {1}, grouping_threads,
            Grouping{to.data<uint32_t>(op.choices), op.places, routed.groups, to.host_marks(op.results, true), pairs,
                     op.expert_count, tile_pairs, to.open_post(), shared.groups, shared_tile},
            size_t{2} * op.expert_count * sizeof(uint32_t));
}

ExpertProducts shapes_of(const Lowering& to, const strata_op_experts& op) {
  const uint32_t width = to.value(op.x).columns;
  return {.gate_up = Matrix::of(nullptr, op.gate_up_type, op.expert_width, width),
          .own_up = op.has_up_type != 0 ? Matrix::of(nullptr, op.up_type, op.expert_width, width) : Matrix{},
          .down = Matrix::of(nullptr, op.down_type, width, op.expert_width)};
}

bool rounds_inputs(const Lowering& to, const ExpertProducts& experts) {
  return tiled_input_form(to, experts.gate_up) == Form::quantised &&
         tiled_input_form(to, experts.down) == Form::quantised;
}

// The most pairs in a tile, if a decode step's experts can go by rows. Else 0.
uint32_t pairs_by_rows(const Lowering& to, const ExpertProducts& experts, uint32_t rows) {
  return rounds_inputs(to, experts) && experts.own_up.rows == 0 && rows <= step_rows_limit
             ? expert_batch_tokens(experts)
             : 0;
}

// Rows of other waves, and of the host's experts, hold anything, and nothing reads what comes of them.
struct GatedPairs {
  const float* gate;
  const float* up;
  uint32_t width;
  STRATA_INLINE float operator()(uint32_t pair, uint32_t column) const {
    const size_t at = size_t{pair} * width + column;
    return silu(gate[at]) * up[at];
  }
};

void multiply_gate_and_up(Lowering& to, const strata_op_experts& op, const ExpertProducts& experts) {
  const auto multiply_into = [&](const Rows& out, TileJob job, const Matrix& weight, const Rows& x) {
    multiply_in_tiles(to, {.job = job, .weight = weight, .x = x, .out = out, .groups = experts.groups});
  };
  if (experts.own_up.rows == 0)
    return multiply_into(experts.hidden, TileJob::expert_gate_up, experts.gate_up, experts.x);
  const uint32_t pairs = to.value(op.results).rows;
  const Rows gate = to.scratch_rows(pairs, op.expert_width, Form::plain);
  const Rows up = to.scratch_rows(pairs, op.expert_width, Form::plain);
  multiply_into(gate, TileJob::expert_gate, experts.gate_up, experts.x);
  multiply_into(up, TileJob::expert_up, experts.own_up, to.input(op.x, tiled_input_form(to, experts.own_up)));
  map_elements(to, pairs, experts.hidden, GatedPairs{gate.f32, up.f32, op.expert_width});
}

// `shared_tile` has no rows unless both go by rows.
void lower_experts(Lowering& to, const strata_op_experts& op, ExpertProducts shared, const ExpertTile& shared_tile) {
  const uint32_t rows = to.value(op.x).rows;
  ExpertProducts experts = shapes_of(to, op);
  uint32_t tile_pairs = pairs_by_rows(to, experts, rows);
  if (shared_tile.count != 0) tile_pairs = std::min(tile_pairs, pairs_by_rows(to, shared, rows));
  const Form hidden_form = tiled_input_form(to, experts.down);
  shared.x = experts.x = to.input(op.x, tiled_input_form(to, experts.gate_up));
  group_by_expert(to, op, tile_pairs != 0 ? tile_pairs : tile_tokens, experts, shared, shared_tile);
  experts.hidden = to.scratch_rows(to.value(op.results).rows, op.expert_width, hidden_form);
  // The results are a prompt's largest buffer. Beside 8-bit activations, BF16 loses little.
  const auto* join = to.only_reader<strata_op_join>(op.results);
  const bool is_narrowed =
      rounds_inputs(to, experts) && rows > step_rows_limit && join != nullptr && join->results == op.results;
  experts.results = to.output_as(op.results, is_narrowed ? Form::bf16 : Form::plain);
  if (tile_pairs != 0) return multiply_experts_by_rows(to, experts, shared, std::min(rows, tile_pairs));
  to.launch(fetch_experts, {experts.groups.wave_shares(), 3}, grouping_threads, experts);
  multiply_gate_and_up(to, op, experts);
  multiply_in_tiles(to, {.job = TileJob::expert_down,
                         .weight = experts.down,
                         .x = experts.hidden,
                         .out = experts.results,
                         .groups = experts.groups});
}

}  // namespace

void lower(Lowering& to, const strata_op_experts& op) { lower_experts(to, op, {}, {}); }

bool lower_shared_and_routed_experts(Lowering& to, const strata_op_matmul& gate) {
  const auto* up = to.next<strata_op_matmul>();
  const auto* glu = to.next<strata_op_glu>(1);
  const auto* down = to.next<strata_op_matmul>(2);
  const auto* routed = to.next<strata_op_experts>(3);
  if (up == nullptr || glu == nullptr || down == nullptr || routed == nullptr) return false;
  const bool is_chain = up->x == gate.x && routed->x == gate.x && glu->gate == gate.out && glu->up == up->out &&
                        down->x == glu->out && to.only_reader<strata_op_glu>(gate.out) == glu &&
                        to.only_reader<strata_op_glu>(up->out) == glu &&
                        to.only_reader<strata_op_matmul>(glu->out) == down && to.is_temporary(down->out);
  const strata_value& x = to.value(gate.x);
  const auto has_shape = [&](strata_value_id weight, uint32_t rows, uint32_t columns) {
    return !to.is_temporary(weight) && to.value(weight).rows == rows && to.value(weight).columns == columns;
  };
  const uint32_t hidden_width = to.value(gate.out).columns;
  if (!is_chain || !has_shape(gate.weight, hidden_width, x.columns) ||
      !has_shape(up->weight, hidden_width, x.columns) || !has_shape(down->weight, x.columns, hidden_width) ||
      to.value(up->weight).type != to.value(gate.weight).type) {
    return false;
  }
  ExpertProducts shared{.gate_up = to.matrix(gate.weight), .down = to.matrix(down->weight)};
  if (pairs_by_rows(to, shared, x.rows) == 0 || pairs_by_rows(to, shapes_of(to, *routed), x.rows) == 0) return false;

  to.fuse_next(4);
  shared.hidden = to.scratch_rows(x.rows, hidden_width, Form::quantised);
  shared.results = to.input(down->out, Form::plain);
  lower_experts(to, *routed, shared,
                {.gate = to.data<uint8_t>(gate.weight),
                 .up = to.data<uint8_t>(up->weight),
                 .down = to.data<uint8_t>(down->weight),
                 .count = x.rows});
  return true;
}

}  // namespace strata::gpu
