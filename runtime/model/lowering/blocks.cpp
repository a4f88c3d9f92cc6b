#include "runtime/model/lowering/blocks.hpp"

#include <limits>

namespace strata::model {
namespace {

Value add_ngrams(ProgramBuilder& b, const NgramBlock& block, const LayerContext& context, Value streams) {
  const Value embedding = b.gather(context.ngrams);
  const Value key = b.matmul(embedding, block.key);
  const Value value = b.matmul(embedding, block.value);
  const Value gated = b.ngram_gate(streams, key, value, block);
  const Value normed = b.rms_norm(gated, block.conv_norm, context.config.width);
  const Value convolved = b.causal_conv(normed, block.taps, block.dilation, context.state.ngram_ring);
  return b.add(streams, b.add(gated, convolved));
}

Value mix(ProgramBuilder& b, const DeltaNet& net, const LayerContext& context, Value x) {
  const DeltaConfig& delta = context.config.delta;
  const Value qkv = b.matmul(x, net.qkv);
  strata_op_delta_scan scan{.gate = b.matmul(x, net.gate),
                            .alpha = b.matmul(x, net.alpha),
                            .beta = b.matmul(x, net.beta),
                            .decay_rate = b.weight(net.decay_rate),
                            .alpha_bias = b.weight(net.alpha_bias),
                            .norm = b.weight(net.norm),
                            .out = b.floats(b.rows(x), delta.value_width()),
                            .gate_function = net.gate_function,
                            .state = context.state.delta,
                            .epsilon = context.config.epsilon};
  if (context.journals != nullptr) {
    scan.journal = b.floats(b.rows(x), delta.journal_width(), context.journals + context.state.journal_offset_bytes);
  }
  scan.qkv = b.causal_conv(qkv, net.taps, 1, context.state.conv_ring);
  b.program.add(scan);
  return b.matmul(scan.out, net.out);
}

Value mix(ProgramBuilder& b, const Attention& attention, const LayerContext& context, Value x) {
  const AttentionConfig& shape = context.config.attention;
  const IndexerConfig& index = context.config.indexer;
  const Indexer& indexer = attention.indexer;
  const bool selects = indexer && b.program.settings.position_limit > dense_position_limit(context.config);

  const Value query_and_gate = b.linear(x, attention.query);
  const Value raw_key = b.linear(x, attention.key);
  const Value value = b.linear(x, attention.value);
  Value index_query = selects ? b.matmul(x, indexer.query) : Value{};
  const Value index_key = indexer ? b.matmul(x, indexer.key) : Value{};

  const Value query = b.rope(query_and_gate, attention.query_norm, shape.heads, shape.head_width);
  const Value key = b.rope(raw_key, attention.key_norm, shape.kv_heads, shape.head_width);
  if (selects) index_query = b.rope(index_query, indexer.query_norm, index.heads, index.head_width);

  b.kv_store(key, value, context.state);
  if (indexer) b.index_store(index_key, indexer, context.state);
  const Value blocks = selects ? b.index_select(index_query, indexer, context.state) : Value{};
  const Value gate = attention.is_gated ? query_and_gate : Value{};
  return b.linear(b.attention(query, gate, blocks, indexer.block_tokens, context.state), attention.out);
}

Value feed_forward(ProgramBuilder& b, const DenseNetwork& network, Value x) {
  const Value gate = b.linear(x, network.gate);
  const Value up = b.linear(x, network.up);
  return b.linear(b.glu(gate, up), network.down);
}

Value mix(ProgramBuilder& b, const DenseNetwork& network, const LayerContext& context, Value x) {
  if (context.experts.cuts) b.program.cut();  // where a chunk can be interrupted
  return feed_forward(b, network, x);
}

// The shared expert comes between `post` and `experts`, so that it runs while the host and the link are busy.
Value mix(ProgramBuilder& b, const Mixture& mixture, const LayerContext& context, Value x) {
  const ExpertWiring& wiring = context.experts;
  const uint32_t rows = b.rows(x);
  const uint32_t width = b.columns(x);
  const auto on_host = [&](strata_type type, uint32_t row_count, uint32_t columns, void* address) {
    return address != nullptr ? b.program.external(type, row_count, columns, address) : Value{};
  };
  const auto cut = [&] {
    if (wiring.cuts) b.program.cut();
  };

  const Value router_logits = b.matmul(x, mixture.router);
  const Value shared_weight = mixture.shared_gate ? b.matmul(x, mixture.shared_gate) : Value{};
  if (wiring.host_choices != nullptr && context.next_mixture != nullptr) {
    const Weight& router = context.next_mixture->router;
    if (const Value guesses = on_host(STRATA_TYPE_F32, rows, router.rows, wiring.host_guesses(context.index)))
      b.program.add(strata_op_matmul{.x = x, .weight = b.weight(router), .out = guesses});
  }
  const Routing routing = b.route(router_logits, mixture.experts_used);
  if (wiring.host_choices != nullptr) {
    float* host_logits = wiring.host_logits(context.index);
    b.program.add(
        strata_op_post{.choices = routing.choices,
                       .x = wiring.host_x != nullptr ? x : Value{},
                       .host_choices = on_host(STRATA_TYPE_I32, rows, mixture.experts_used, wiring.host_choices),
                       .host_x = on_host(STRATA_TYPE_F32, rows, width, wiring.host_x),
                       .logits = host_logits != nullptr ? router_logits : Value{},
                       .host_logits = on_host(STRATA_TYPE_F32, rows, mixture.router.rows, host_logits)});
  }
  cut();
  const Value shared = mixture.shared ? feed_forward(b, *mixture.shared, x) : Value{};
  cut();
  const Value results = b.floats(rows * mixture.experts_used, width);
  b.program.add(strata_op_experts{.x = x,
                                  .choices = routing.choices,
                                  .results = results,
                                  .expert_count = mixture.router.rows,
                                  .places = wiring.places(context.index),
                                  .expert_width = mixture.down.first.columns,
                                  .gate_up_type = mixture.gate.first.type,
                                  .down_type = mixture.down.first.type,
                                  .has_up_type = mixture.up.first.type != mixture.gate.first.type ? 1U : 0U,
                                  .up_type = mixture.up.first.type});
  cut();
  const Value out = b.floats(rows, width);
  b.program.add(strata_op_join{.results = results,
                               .host_results = on_host(STRATA_TYPE_F32, b.rows(results), width, wiring.host_results),
                               .weights = routing.weights,
                               .shared = shared,
                               .shared_gate = shared_weight,
                               .out = out});
  return out;
}

// Reads the residual, applies one of `Blocks`, and adds its result back.
template <class... Blocks>
Value add_block(ProgramBuilder& b, const Reader& reader, const std::variant<Blocks...>& block,
                const LayerContext& context, Value residual, void* into = nullptr) {
  const Reading input = read_residual(b, residual, reader);
  const Value y = std::visit([&](const auto& kind) { return mix(b, kind, context, input.x); }, block);
  return reader.inject ? b.hc_write(residual, y, input.gates, into)
                       : b.add(residual, y, context.config.residual_scale, into);
}

}  // namespace

uint32_t dense_position_limit(const Config& config) {
  const uint32_t block_tokens = config.indexer.block_tokens;
  return block_tokens == 0 ? std::numeric_limits<uint32_t>::max() : config.indexer.budget_tokens + block_tokens - 1;
}

Reading read_residual(ProgramBuilder& b, Value residual, const Reader& reader) {
  return reader.down ? b.hc_read(residual, reader) : Reading{b.rms_norm(residual, reader.norm, b.columns(residual))};
}

void store_attention_kv(ProgramBuilder& b, const Layer& layer, const LayerContext& context, Value residual) {
  const AttentionConfig& shape = context.config.attention;
  const auto& attention = std::get<Attention>(layer.mixer);
  const Value x = read_residual(b, residual, layer.mixer_reader).x;
  const Value raw_key = b.linear(x, attention.key);
  const Value value = b.linear(x, attention.value);
  const Value index_key = attention.indexer ? b.matmul(x, attention.indexer.key) : Value{};
  b.kv_store(b.rope(raw_key, attention.key_norm, shape.kv_heads, shape.head_width), value, context.state);
  if (attention.indexer) b.index_store(index_key, attention.indexer, context.state);
}

Value add_layer(ProgramBuilder& b, const Layer& layer, const LayerContext& context, Value residual, void* into) {
  if (layer.ngram) residual = add_ngrams(b, *layer.ngram, context, residual);
  residual = add_block(b, layer.mixer_reader, layer.mixer, context, residual);
  return add_block(b, layer.network_reader, layer.network, context, residual, into);
}

}  // namespace strata::model
