// Rotation, the K/V cache, the block indexer and attention.
#include <cmath>
#include <strata/reference/cache.hpp>
#include <strata/reference/math.hpp>

#include "sdk/conformance/cases.hpp"
#include "sdk/conformance/sequences.hpp"

namespace strata::conformance {
namespace {

constexpr uint32_t block_cells = 4;
constexpr std::array<strata_cache_type, 4> cache_types{STRATA_CACHE_F32, STRATA_CACHE_F16, STRATA_CACHE_INT8,
                                                       STRATA_CACHE_INT4};

struct Heads {
  const char* name;
  uint32_t query_heads;
  uint32_t kv_heads;
  uint32_t width;
  uint32_t pair_count;
  bool is_gated;  // and normed; the others rotate adjacent pairs and scale them

  [[nodiscard]] size_t query_width() const { return size_t{query_heads} * width; }
  [[nodiscard]] size_t kv_width() const { return size_t{kv_heads} * width; }
  [[nodiscard]] float scale() const { return 1.5F / std::sqrt(static_cast<float>(width)); }
};

constexpr Heads real_heads{"A256x12", 12, 1, 256, 32, true};
constexpr Heads tiny_heads{"A64x3", 6, 2, 64, 8, true};
constexpr Heads plain_heads{"A128x2-plain", 4, 2, 128, 64, false};
constexpr Heads odd_heads{"A40x1-odd", 3, 3, 40, 7, false};

// Queries, scores, weights and values may each pass through F16, and a score's error counts in an exponent.
double attention_noise(const Trial& trial) { return 3 * trial.passing_noise(); }

void add_rope(Trial& trial, const Heads& heads, Value x, Value out) {
  trial.program.add(
      strata_op_rope{.x = x,
                     .norm = heads.is_gated ? trial.norm(heads.width) : Value{},
                     .out = out,
                     .head_width = heads.width,
                     .rotation = make_rotation(trial, heads.pair_count, !heads.is_gated, heads.is_gated ? 1 : 1.1F),
                     .epsilon = 1e-6F});
}

strata_cache_plane add_index_store(Trial& trial, Sequences& sequences, size_t rows, strata_cache_type type,
                                   uint32_t width, uint32_t ring_rows) {
  const strata_cache_plane plane = sequences.stored_plane(type, 1, width, block_cells);
  trial.program.add(strata_op_index_store{.raw_key = trial.input(rows, width),
                                          .norm = trial.norm(width),
                                          .block_cells = block_cells,
                                          .ring_rows = ring_rows,
                                          .ring_offset_bytes = sequences.ring(ring_rows, width, {0}),
                                          .block_keys = plane,
                                          .rotation = make_rotation(trial, width / 4),
                                          .epsilon = 1e-6F});
  return plane;
}

void check_rope(Trial& trial, const Batch& batch, const Heads& heads) {
  Sequences sequences(trial, batch);
  sequences.allocate(2);
  const Value x = trial.input(batch.rows(), heads.query_width() * (heads.is_gated ? 2 : 1));
  add_rope(trial, heads, x, trial.output("out", batch.rows(), heads.query_width()));
  trial.run(2, batch.rows());
}

void check_kv_store(Trial& trial, const Batch& batch, const Heads& heads, strata_cache_type key_type,
                    strata_cache_type value_type) {
  Sequences sequences(trial, batch);
  const Value value = trial.float_input(batch.rows(), heads.kv_width(), [&](Floats x) {
    trial.random.fill(x.all());
    std::fill_n(x.data, 32, 0.0F);  // a group without a scale
  });
  trial.program.add(strata_op_kv_store{.key = trial.input(batch.rows(), heads.kv_width()),
                                       .value = value,
                                       .keys = sequences.stored_plane(key_type, heads.kv_heads, heads.width),
                                       .values = sequences.stored_plane(value_type, heads.kv_heads, heads.width)});
  sequences.allocate(2);
  trial.run(2, batch.rows());
}

void check_index_store(Trial& trial, const Batch& batch, strata_cache_type type, uint32_t width, uint32_t ring_rows) {
  Sequences sequences(trial, batch);
  add_index_store(trial, sequences, batch.rows(), type, width, ring_rows);
  sequences.allocate(3);
  trial.run(3, batch.rows());
}

// Small whole numbers make every score exact at any precision, and many equal. One row scores 0 throughout.
void check_index_select(Trial& trial, const Batch& batch, strata_cache_type type, uint32_t width, size_t budget) {
  const auto draw = [&](std::span<float> values) {
    for (float& value : values) value = static_cast<float>(trial.random.below(3)) - 1;
  };
  Sequences sequences(trial, batch);
  const Value query = trial.float_input(batch.rows(), size_t{width == 128 ? 4U : 3U} * width, [&](Floats x) {
    draw(x.all());
    if (x.rows > 2) std::fill(x[x.rows - 2].begin(), x[x.rows - 2].end(), 0.0F);
  });
  trial.program.add(strata_op_index_select{.query = query,
                                           .blocks = trial.integer_output("blocks", batch.rows(), budget),
                                           .block_keys = sequences.given_plane(type, 1, width, block_cells, draw),
                                           .block_cells = block_cells});
  sequences.allocate(2);
  trial.run(2, batch.rows());
}

Value random_blocks(Trial& trial, const Sequences& sequences, size_t rows, size_t budget) {
  return trial.integer_input(rows, budget, [&](Integers blocks) {
    std::fill_n(blocks.data, blocks.all().size(), -1);
    sequences.for_each_row([&](const strata_sequence& /*sequence*/, size_t row, size_t position) {
      const size_t complete = (position + 1) / block_cells;
      const auto chosen = blocks[row].first(std::min(complete, blocks.columns));
      trial.random.fill_distinct(chosen, complete);
      std::sort(chosen.begin(), chosen.end());
    });
  });
}

// A budget of 0 blocks means dense attention.
void check_attention(Trial& trial, const Batch& batch, const Heads& heads, strata_cache_type key_type,
                     strata_cache_type value_type, size_t budget) {
  const size_t rows = batch.rows();
  const size_t launches = launches_for(rows);
  const auto draw = [&](std::span<float> cell) { trial.random.fill(cell); };
  Sequences sequences(trial, batch);
  const strata_cache_plane keys = sequences.given_plane(key_type, heads.kv_heads, heads.width, 1, draw);
  const strata_cache_plane values = sequences.given_plane(value_type, heads.kv_heads, heads.width, 1, draw);
  sequences.allocate(launches);
  // A query is the input of a product with the keys, so it may be rounded to 8 bits if they are quantised.
  const double noise =
      attention_noise(trial) + (key_type >= STRATA_CACHE_INT8 ? trial.product_noise(STRATA_TYPE_Q8_0) : 0);
  trial.program.add(strata_op_attention{.query = trial.input(rows, heads.query_width()),
                                        .gate = heads.is_gated ? trial.input(rows, 2 * heads.query_width()) : Value{},
                                        .blocks = budget > 0 ? random_blocks(trial, sequences, rows, budget) : Value{},
                                        .out = trial.output("out", rows, heads.query_width(), {noise}),
                                        .keys = keys,
                                        .values = values,
                                        .block_cells = budget > 0 ? block_cells : 0,
                                        .scale = heads.scale()});
  trial.run(launches, rows);
}

// Whether rounding could change which blocks a row takes.
bool is_near_tie(std::span<const float> query, const strata_cache_plane& plane, const strata_sequence& sequence,
                 size_t page_cells, size_t position, size_t budget) {
  std::vector<float> scores((position + 1) / block_cells);
  if (scores.size() <= budget) return false;
  std::vector<float> key(plane.head_width);
  for (size_t block = 0; block < scores.size(); ++block) {
    reference::decode_cell(plane.type, reference::find_cell(plane, sequence.pages, page_cells / block_cells, 0, block),
                           key);
    for (size_t h = 0; h < query.size() / key.size(); ++h) {
      scores[block] += std::max(0.0F, reference::dot(reference::run_of(query, h, key.size()), key));
    }
  }
  std::sort(scores.begin(), scores.end(), std::greater());
  return scores[budget - 1] - scores[budget] < 10 * f16_noise * std::sqrt(query.size());
}

// A whole sparse attention layer after its projections, in the order of the model.
void check_attention_chain(Trial& trial, const Batch& batch, const Heads& heads, strata_cache_type type) {
  constexpr size_t budget = 5;
  const Heads indexer{"", 4, 1, heads.width / 2, heads.width / 8, true};
  const size_t rows = batch.rows();
  Sequences sequences(trial, batch);
  const Value gated_query = trial.input(rows, 2 * heads.query_width());
  const Value query = trial.temporary(rows, heads.query_width());
  const Value key = trial.temporary(rows, heads.kv_width());
  const Value index_query = trial.temporary(rows, indexer.query_width());
  const Value blocks = trial.temporary(rows, budget, STRATA_TYPE_I32);
  const Value attended = trial.temporary(rows, heads.query_width());
  const strata_cache_plane keys = sequences.stored_plane(type, heads.kv_heads, heads.width);
  const strata_cache_plane values = sequences.stored_plane(type, heads.kv_heads, heads.width);

  add_rope(trial, heads, gated_query, query);
  add_rope(trial, heads, trial.input(rows, heads.kv_width()), key);
  trial.program.add(
      strata_op_kv_store{.key = key, .value = trial.input(rows, heads.kv_width()), .keys = keys, .values = values});
  const strata_cache_plane block_keys =
      add_index_store(trial, sequences, rows, std::min<strata_cache_type>(type, STRATA_CACHE_F16), indexer.width, 7);
  add_rope(trial, indexer, trial.input(rows, indexer.query_width()), index_query);
  trial.program.add(strata_op_index_select{
      .query = index_query, .blocks = blocks, .block_keys = block_keys, .block_cells = block_cells});
  trial.program.add(strata_op_attention{.query = query,
                                        .gate = gated_query,
                                        .blocks = blocks,
                                        .out = attended,
                                        .keys = keys,
                                        .values = values,
                                        .block_cells = block_cells,
                                        .scale = heads.scale()});

  Value y = STRATA_NO_VALUE;
  trial.after_launch([&] {  // before y's own check
    sequences.for_each_row([&](const strata_sequence& sequence, size_t row, size_t position) {
      if (!is_near_tie(trial.floats(index_query)[row], block_keys, sequence, batch.page_cells, position, budget))
        return;
      trial.accept(trial.floats(y)[row].data(), trial.floats(y)[row].size_bytes());
    });
  });
  y = trial.output("y", rows, 70, {attention_noise(trial) + cache_noise(type) + trial.product_noise(STRATA_TYPE_Q8_0)});
  trial.program.add(
      strata_op_matmul{.x = attended, .weight = trial.weight(STRATA_TYPE_Q8_0, 70, heads.query_width()), .out = y});
  sequences.allocate(2);
  trial.run(2, rows);
}

void add_attention_case(Cases& cases, const Batch& batch, const Heads& heads, strata_cache_type key_type,
                        strata_cache_type value_type, size_t budget) {
  const std::string types = cache_name(key_type) + (key_type == value_type ? "" : "+" + cache_name(value_type));
  cases.add({"attention", heads.name, types, budget == 0 ? "dense" : "blocks=" + std::to_string(budget), batch.name()},
            key_type == STRATA_CACHE_F32 ? Modes::exact : Modes::rounded, check_attention, batch, heads, key_type,
            value_type, budget);
}

void add_cases_of_every_batch(Cases& cases, const Batch& batch) {
  const std::string rows = batch.name();
  cases.add({"rope", tiny_heads.name, rows}, Modes::rounded, check_rope, batch, tiny_heads);
  cases.add({"kv_store", tiny_heads.name, "int8", rows}, Modes::rounded, check_kv_store, batch, tiny_heads,
            STRATA_CACHE_INT8, STRATA_CACHE_INT8);
  cases.add({"index_store", "Di128", "f16", rows}, Modes::rounded, check_index_store, batch, STRATA_CACHE_F16, 128, 3);
  cases.add({"index_select", "Di128", "f16", rows}, Modes::rounded, check_index_select, batch, STRATA_CACHE_F16, 128,
            8);
  add_attention_case(cases, batch, real_heads, STRATA_CACHE_INT8, STRATA_CACHE_INT8, 6);
  add_attention_case(cases, batch, tiny_heads, STRATA_CACHE_F16, STRATA_CACHE_F16, 0);
}

void add_cases_of_every_shape(Cases& cases, const Batch& batch) {
  const std::string rows = batch.name();
  for (const Heads& heads : {real_heads, plain_heads, odd_heads}) {
    cases.add({"rope", heads.name, rows}, Modes::rounded, check_rope, batch, heads);
    for (const strata_cache_type type : cache_types) {
      if (type == STRATA_CACHE_INT4 && heads.width % 32 != 0) continue;
      cases.add({"kv_store", heads.name, cache_name(type), rows}, Modes::rounded, check_kv_store, batch, heads, type,
                type);
      for (const size_t budget : {0, 5}) add_attention_case(cases, batch, heads, type, type, budget);
    }
  }
  cases.add({"kv_store", tiny_heads.name, "int8+int4", rows}, Modes::rounded, check_kv_store, batch, tiny_heads,
            STRATA_CACHE_INT8, STRATA_CACHE_INT4);
  add_attention_case(cases, batch, tiny_heads, STRATA_CACHE_INT8, STRATA_CACHE_INT4, 8);
  for (const uint32_t width : {32, 20}) {
    const std::string name = "Di" + std::to_string(width);
    const strata_cache_type type = width == 32 ? STRATA_CACHE_F32 : STRATA_CACHE_F16;
    cases.add({"index_store", name, cache_name(type), rows}, Modes::exact, check_index_store, batch, type, width, 7);
    cases.add({"index_select", name, cache_name(type), rows}, Modes::exact, check_index_select, batch, type, width, 3);
  }
  for (const Heads& heads : {real_heads, tiny_heads}) {
    for (const strata_cache_type type : {STRATA_CACHE_F32, STRATA_CACHE_F16, STRATA_CACHE_INT8}) {
      cases.add({"chain", "attention", heads.name, cache_name(type), rows},
                type == STRATA_CACHE_F32 ? Modes::exact : Modes::rounded, check_attention_chain, batch, heads, type);
    }
  }
}

// Long enough for plugins to split a row's work, and for angles to need double precision.
void add_long_cases(Cases& cases) {
  const Batch far{{{3, 262000}}};
  cases.add({"rope", "long", far.name()}, Modes::rounded, check_rope, far, tiny_heads);
  for (const Batch& batch : {Batch{{{1, 9001}}, 256}, Batch{{{4, 2046}, {2, 100}}, 64}, Batch{{{17, 4100}}, 256}}) {
    cases.add({"index_select", "long", batch.name()}, Modes::rounded, check_index_select, batch, STRATA_CACHE_F16, 128,
              512);
  }
  for (const Batch& batch : {Batch{{{2, 70001}}, 256}, Batch{{{37, 4070}}, 256}, Batch{{{3, 4091}, {2, 100}}, 64}}) {
    cases.add({"index_select", "narrow", batch.name()}, Modes::rounded, check_index_select, batch, STRATA_CACHE_F16, 32,
              31);
  }
  const Heads two_real{"long-A256x12", 24, 2, 256, 32, true};
  const Heads plain{"long-A64x2", 2, 1, 64, 32, false};
  add_attention_case(cases, {{{1, 2300}}, 256}, two_real, STRATA_CACHE_INT8, STRATA_CACHE_INT8, 512);
  add_attention_case(cases, {{{3, 700}, {1, 3}}, 64}, two_real, STRATA_CACHE_F16, STRATA_CACHE_F16, 100);
  add_attention_case(cases, {{{17, 300}}, 64}, two_real, STRATA_CACHE_INT8, STRATA_CACHE_INT8, 64);
  add_attention_case(cases, {{{1, 70000}}, 256}, {"long-A128x2", 2, 1, 128, 32, false}, STRATA_CACHE_INT8,
                     STRATA_CACHE_INT8, 0);
  add_attention_case(cases, {{{2, 3000}}, 256}, plain, STRATA_CACHE_F16, STRATA_CACHE_F16, 0);
  add_attention_case(cases, {{{37, 500}}, 64}, plain, STRATA_CACHE_F32, STRATA_CACHE_F32, 0);
}

void add_timed_cases(Cases& cases, const Batch& batch) {
  const Heads heads{"", 24, 2, 256, 32, true};
  const std::string rows = batch.name();
  constexpr strata_cache_type int8 = STRATA_CACHE_INT8;
  cases.add({"rope", rows}, Modes::timed, check_rope, batch, heads);
  cases.add({"kv_store", "int8", rows}, Modes::timed, check_kv_store, batch, heads, int8, int8);
  cases.add({"index_store", rows}, Modes::timed, check_index_store, batch, STRATA_CACHE_F16, 128, 3);
  cases.add({"index_select", rows}, Modes::timed, check_index_select, batch, STRATA_CACHE_F16, 128, 512);
  cases.add({"attention", "int8", rows}, Modes::timed, check_attention, batch, heads, int8, int8, 512);
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const Batch& batch : usual_batches()) add_cases_of_every_batch(cases, batch);
  for (const Batch& batch : few_batches()) add_cases_of_every_shape(cases, batch);
  add_long_cases(cases);
  for (const uint32_t rows : timed_row_counts) add_timed_cases(cases, {{{rows, 16000}}, 256});
}

}  // namespace strata::conformance
