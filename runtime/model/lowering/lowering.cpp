#include "runtime/model/lowering/lowering.hpp"

#include "runtime/model/draft_head.hpp"
#include "runtime/model/lowering/inputs.hpp"

namespace strata::model {

ProgramBuilder Lowering::start(const Batch& batch) const {
  ProgramBuilder b(model_, addresses_);
  strata_program& settings = b.program.settings;
  if (is_exact_) settings.flags |= STRATA_PROGRAM_EXACT;
  if (batch.is_replayed) settings.flags |= STRATA_PROGRAM_REPLAYED;
  settings.sequence_count = batch.sequences;
  settings.sequences = reinterpret_cast<const strata_sequence*>(batch.inputs);
  settings.position_limit = batch.position_limit;
  settings.page_cells = page_tokens;
  return b;
}

sdk::Program Lowering::trunk(const Batch& batch, const ExpertWiring& experts, const TrunkOutputs& outputs) const {
  const Config& config = model_.config;
  const InputLayout inputs(model_, batch.rows, batch.sequences, batch.has_images);
  ProgramBuilder b = start(batch);
  if (batch.has_images) {
    const auto axes_at = [&](size_t offset) {
      return strata_axes{b.program.external(STRATA_TYPE_I32, batch.rows, 3, batch.inputs + offset),
                         config.rope.axis_pairs.at(1), config.rope.axis_pairs.at(2)};
    };
    b.row_axes = axes_at(inputs.positions_offset);
    b.block_axes = axes_at(inputs.block_positions_offset);
  }
  Value ngrams = STRATA_NO_VALUE;
  if (config.ngram) {  // a position's rows, side by side, are one long row
    ngrams = b.program.external(model_.ngram_table.type, batch.rows, config.ngram->heads() * config.ngram->row_width,
                                batch.inputs + inputs.ngrams_offset);
  }

  const std::byte* entering = batch.inputs + inputs.entering_offset;
  const strata_type embedding_type = batch.has_images ? strata_type{STRATA_TYPE_F32} : model_.embedding.type;
  Value residual = model_.is_first() ? b.gather(b.program.external(embedding_type, batch.rows, config.width, entering),
                                                config.streams, batch.has_images ? 1 : config.embedding_scale)
                                     : b.floats(batch.rows, config.residual_width(), entering);
  for (uint32_t layer = 0; layer < model_.span.count; ++layer) {
    const bool is_last = layer + 1 == model_.span.count;
    const Mixture* next = is_last ? nullptr : std::get_if<Mixture>(&model_.layers[layer + 1].network);
    const LayerContext context{config, layout_.layers[layer], experts, layer, ngrams, outputs.journals, next};
    residual = add_layer(b, model_.layers[layer], context, residual, is_last ? outputs.residual : nullptr);
  }
  if (outputs.head.best != nullptr) add_head(b, model_.output_reader, residual, outputs.head);
  return std::move(b.program);
}

sdk::Program Lowering::head(uint32_t rows, const void* residual, const HeadOutputs& outputs) const {
  ProgramBuilder b = start({.rows = rows, .sequences = 0});
  add_head(b, model_.output_reader, b.floats(rows, model_.config.residual_width(), residual), outputs);
  return std::move(b.program);
}

void Lowering::add_head(ProgramBuilder& b, const Reader& reader, Value residual, const HeadOutputs& outputs) const {
  const Value x = read_residual(b, residual, reader).x;
  const Weight& output = model_.output;
  const ShortVocabulary rows = outputs.is_short ? ShortVocabulary::of(output.rows) : ShortVocabulary{0, output.rows};
  const Value matrix = b.program.external(output.type, rows.extra + rows.common, output.columns,
                                          output_matrix() - rows.extra * sdk::row_bytes(output.type, output.columns));
  const Value logits = b.floats(b.rows(x), b.rows(matrix), outputs.logits);
  b.program.add(strata_op_matmul{.x = x, .weight = matrix, .out = logits});
  const Value best = b.program.external(STRATA_TYPE_I32, b.rows(x), outputs.listed, outputs.best);
  if (outputs.listed == 1) {
    b.program.add(strata_op_argmax{.x = logits, .index = best, .probability = b.floats(b.rows(x), 1, outputs.sums)});
    return;
  }
  b.program.add(strata_op_top_k{.x = logits,
                                .scales = b.floats(b.rows(x), 1, outputs.scales),
                                .indices = best,
                                .values = b.floats(b.rows(x), outputs.listed, outputs.best_logits),
                                .sums = b.floats(b.rows(x), 2, outputs.sums)});
}

sdk::Program Lowering::commit(const Batch& batch, const std::byte* journals) const {
  ProgramBuilder b = start(batch);
  for (const LayerState& state : layout_.layers) {
    if (state.delta.value_heads == 0) continue;
    const Value journal =
        b.floats(batch.rows, model_.config.delta.journal_width(), journals + state.journal_offset_bytes);
    b.program.add(strata_op_state_commit{.state = state.delta, .journal = journal});
  }
  return std::move(b.program);
}

Value Lowering::add_draft_input(ProgramBuilder& b, uint32_t rows, const DraftInputs& inputs) const {
  const Config& config = model_.config;
  const DraftHead& head = draft_head();
  const Value table = b.program.external(model_.embedding.type, config.vocabulary_size, config.width, inputs.embedding);
  const Value tokens = b.program.external(STRATA_TYPE_I32, rows, 1, inputs.tokens);
  const Value embedding = b.rms_norm(b.gather(table, 1, 1, tokens), head.embedding_norm, config.width);
  const Value streams = b.rms_norm(b.floats(rows, config.residual_width(), inputs.residual), head.residual_norm,
                                   inputs.norm == DraftNorm::whole ? config.residual_width() : config.width);
  return b.matmul(b.interleave(embedding, streams), head.projection);
}

sdk::Program Lowering::draft_kv(const Batch& batch, const DraftInputs& inputs) const {
  ProgramBuilder b = start(batch);
  const Value streams = add_draft_input(b, batch.rows, inputs);
  store_attention_kv(b, draft_head().layer, {model_.config, layout_.draft_layer, {}}, streams);
  return std::move(b.program);
}

sdk::Program Lowering::draft(const Batch& batch, const DraftInputs& inputs, const strata_expert_place* places,
                             const TrunkOutputs& outputs) const {
  ProgramBuilder b = start(batch);
  const ExpertWiring resident{.places = [&](uint32_t /*layer*/) { return places; }};
  Value streams = add_draft_input(b, batch.rows, inputs);
  streams = add_layer(b, draft_head().layer, {model_.config, layout_.draft_layer, resident}, streams, outputs.residual);
  add_head(b, draft_head().output_reader, streams, outputs.head);
  return std::move(b.program);
}

std::vector<strata_expert_place> Lowering::draft_places() const {
  const DraftHead& head = draft_head();
  const auto& mixture = std::get<Mixture>(head.layer.network);
  std::vector<strata_expert_place> places;
  for (size_t expert = 0; expert < mixture.router.rows; ++expert) {
    const auto place = [&](const DraftHead::Experts& experts, const ExpertMatrices& matrices) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): a place without a source is only read.
      auto* first = static_cast<std::byte*>(const_cast<void*>(addresses_[experts.index]));
      return first + experts.offset_bytes + expert * matrices.stride_bytes;
    };
    places.push_back({place(head.gate, mixture.gate), place(head.up, mixture.up), place(head.down, mixture.down)});
  }
  return places;
}

}  // namespace strata::model
