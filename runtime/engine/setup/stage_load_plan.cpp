#include "runtime/engine/setup/stage_load_plan.hpp"

#include <algorithm>

#include "runtime/engine/execution/input_packer.hpp"
#include "runtime/engine/sampling/logit_row.hpp"
#include "runtime/model/draft_head.hpp"
#include "runtime/model/lowering/inputs.hpp"
#include "runtime/model/reading/compaction.hpp"

namespace strata::engine {
namespace {

using model::claim;
using model::max_step_rows;
using model::nowhere;

constexpr size_t device_page_bytes = 2 * memory::mib;

model::HeadOutputs head_for_sizing(uint32_t listed) {
  return {nowhere(), nowhere(), listed, nowhere(), nowhere(), nowhere()};
}

std::vector<memory::KvAlternative> smaller_kv(const model::Model& model, size_t page_bytes) {
  std::vector<std::pair<const char*, KvFormat>> formats{{"int8", KvFormat::int8}};
  if (model.config.attention.head_width % 32 == 0) {
    formats.insert(formats.end(), {{"k8v4", KvFormat::k8v4}, {"q4_0", KvFormat::q4_0}});
  }
  std::vector<memory::KvAlternative> smaller;
  for (const auto& [name, format] : formats) {
    const size_t bytes = model::StateLayout(model, cache_types(format)).page_bytes;
    if (bytes < page_bytes) smaller.push_back({name, bytes});
  }
  return smaller;
}

memory::ExpertShapes shapes_of_experts(const model::Model& model) {
  const model::ExpertConfig& moe = model.config.experts;
  memory::ExpertShapes shapes{model.config.width, moe.width, moe.expert_count, moe.experts_used, {}};
  for (const model::Layer& layer : model.layers) {
    if (const auto* mixture = std::get_if<model::Mixture>(&layer.network)) {
      shapes.layers.push_back({mixture->gate.first.type, mixture->down.first.type, mixture->up.first.type});
    }
  }
  return shapes;
}

}  // namespace

sdk::Program lower_trunk(const model::Lowering& lowering, const model::Batch& batch, const experts::Wiring& wiring,
                         const model::TrunkOutputs& outputs) {
  const model::ExpertWiring experts{.places = [&](uint32_t layer) { return wiring.places(layer); },
                                    .cuts = wiring.cuts,
                                    .host_choices = wiring.host_choices,
                                    .host_x = wiring.host_x,
                                    .host_results = wiring.host_results,
                                    .host_logits = [&](uint32_t layer) { return wiring.host_logits(layer); },
                                    .host_guesses = [&](uint32_t layer) { return wiring.host_guesses(layer); }};
  sdk::Program program = lowering.trunk(batch, experts, outputs);
  program.settings.mailbox = wiring.mailbox;
  program.settings.first_ticket = wiring.first_ticket;
  program.settings.mailbox_deadline_ms = wiring.mailbox_deadline_ms;
  return program;
}

StageLoadPlan::StageLoadPlan(const LoadPlan& load_plan, model::LayerSpan layers)
    : whole(load_plan),
      model(whole.file, whole.draft_file ? &*whole.draft_file : nullptr, layers),
      layout(model, whole.kv_types()),
      expert_shapes(shapes_of_experts(model)),
      sizing_(model, layout, std::vector<const void*>(model.weights.entries().size(), nowhere()), whole.is_exact()) {
  if (!whole.is_exact()) model::round_hyper_connections(model);
  if (!model.draft_head) return;
  const model::Weight& output = model.output;
  model.weights.leave_room_before(
      output.index, model::ShortVocabulary::of(output.rows).extra * sdk::row_bytes(output.type, output.columns));
}

uint32_t StageLoadPlan::listed_tokens(const backend::Plugin& plugin) const {
  return plugin.table().supports_op(STRATA_OP_TOP_K) != 0 ? std::min(most_listed_tokens, model.output.rows) : 1;
}

sdk::Program StageLoadPlan::trunk_for_sizing(experts::Pass pass, model::Batch batch, uint32_t listed) const {
  const bool is_decode = pass == experts::Pass::step;
  batch.inputs = nowhere();
  batch.is_replayed = is_decode;
  return lower_trunk(sizing_, batch, experts::wiring_for_sizing(pass),
                     {.residual = nowhere(),
                      .journals = is_decode && batch.rows > 1 ? nowhere() : nullptr,
                      .head = is_decode && model.is_last() ? head_for_sizing(listed) : model::HeadOutputs{}});
}

sdk::Program StageLoadPlan::draft_for_sizing(bool is_short) const {
  const model::HeadOutputs head{
      .logits = is_short ? nullptr : nowhere(), .best = nowhere(), .sums = nowhere(), .is_short = is_short};
  return sizing_.draft({.position_limit = whole.max_context, .is_replayed = true, .inputs = nowhere()},
                       {whole.options.drafts.norm, nowhere(), nowhere(), nowhere()},
                       reinterpret_cast<const strata_expert_place*>(nowhere()), {.residual = nowhere(), .head = head});
}

size_t StageLoadPlan::draft_kv_workspace_bytes(const backend::Plugin& plugin, uint32_t rows) const {
  if (!model.draft_head || rows == 0) return 0;
  return plugin.workspace_bytes(
      sizing_.draft_kv({.rows = rows, .position_limit = whole.max_context, .inputs = nowhere()},
                       {whole.options.drafts.norm, nowhere(), nowhere(), nowhere()}));
}

backend::Requirements StageLoadPlan::requirements() const {
  backend::Requirements needed;
  needed.add(trunk_for_sizing(experts::Pass::step, {.position_limit = whole.max_context}));
  if (model.draft_head) needed.add(draft_for_sizing(false));
  if (whole.options.drafts.is_on()) needed.add(sizing_.commit({.inputs = nowhere()}, nowhere()));
  return needed;
}

// A plugin picks its kernels by the number of rows, so fewer rows can need more workspace.
size_t StageLoadPlan::step_workspace_bytes(const backend::Plugin& plugin) const {
  const uint32_t listed = listed_tokens(plugin);
  size_t bytes = 0;
  for (const bool is_short : {false, true}) {
    if (model.draft_head) bytes = std::max(bytes, plugin.workspace_bytes(draft_for_sizing(is_short)));
  }
  for (uint32_t rows = 1; rows <= max_step_rows; ++rows) {
    const model::Batch batch{
        .rows = rows, .sequences = std::min(rows, whole.slot_count), .position_limit = whole.max_context};
    bytes = std::max(
        {bytes, plugin.workspace_bytes(trunk_for_sizing(experts::Pass::step, batch, listed)),
         draft_kv_workspace_bytes(plugin, rows),
         model.is_last() ? plugin.workspace_bytes(sizing_.head(rows, nowhere(), head_for_sizing(listed))) : 0});
  }
  // The variants that were not measured place their temporaries differently.
  return bytes + bytes / 4 + size_t{64} * 1024;
}

size_t StageLoadPlan::most_input_bytes(uint32_t rows, uint32_t sequences) const {
  return model::InputLayout(model, rows, sequences, whole.vision != nullptr).total_bytes;
}

FixedLayout StageLoadPlan::fixed_layout(const backend::Plugin& plugin) const {
  FixedLayout fixed{.workspace_bytes = step_workspace_bytes(plugin)};
  size_t& total = fixed.total_bytes;
  fixed.inputs = claim(total, most_input_bytes(max_step_rows, whole.slot_count));
  fixed.commit_inputs = claim(total, whole.slot_count * sizeof(strata_sequence));
  fixed.residual = claim(total, max_step_rows * residual_row_bytes());
  fixed.head_residual = claim(total, max_step_rows * residual_row_bytes());
  fixed.logits = claim(total, max_step_rows * logits_row_bytes());
  fixed.journals = claim(total, layout.journal_bytes);
  fixed.sequences = claim(total, kv_cache::KvCache::fixed_bytes(layout, whole.slot_count, whole.max_context));
  if (model.draft_head) {
    const uint32_t expert_count = std::get<model::Mixture>(model.draft_head->layer.network).router.rows;
    fixed.draft_places = claim(total, expert_count * sizeof(strata_expert_place));
    fixed.draft_sequences = claim(total, max_step_rows * sizeof(strata_sequence));
    fixed.draft_kv_inputs = claim(total, sizeof(DraftKvInputs));
    fixed.draft_residuals = claim(total, max_step_rows * residual_row_bytes());
  }
  fixed.workspace = claim(total, fixed.workspace_bytes);
  return fixed;
}

LoanLayout StageLoadPlan::loan_layout(const backend::Plugin& plugin, uint32_t rows, uint32_t position_limit) const {
  const auto program = trunk_for_sizing(experts::Pass::chunk, {.rows = rows, .position_limit = position_limit});
  // The draft head takes all rows but the first, in pieces.
  const size_t workspace_bytes = std::max(
      {plugin.workspace_bytes(program), draft_kv_workspace_bytes(plugin, std::min(rows - 1, DraftKvInputs::max_rows)),
       draft_kv_workspace_bytes(plugin, (rows - 1) % DraftKvInputs::max_rows)});
  LoanLayout loan;
  loan.inputs = claim(loan.total_bytes, most_input_bytes(rows, 1));
  loan.residual = claim(loan.total_bytes, rows * residual_row_bytes());
  loan.workspace = claim(loan.total_bytes, workspace_bytes);
  return loan;
}

size_t StageLoadPlan::host_bytes(uint64_t free_host_bytes) const {
  const uint32_t chunk_rows = std::min(whole.options.memory.chunk_rows, whole.max_context);
  return InputPacker::host_bytes(model, whole.options.ple_io) + 2 * most_input_bytes(chunk_rows, 1) +
         max_step_rows * logits_row_bytes() + (model.draft_head ? model.embedding.bytes().size() : 0) +
         layout.state_bytes /* to undo a chunk */ + (tower() != nullptr ? tower()->host_bytes() : 0) +
         (model.is_first() ? whole.conversation_cache_bytes(free_host_bytes) : 0);
}

memory::ModelNeeds StageLoadPlan::needs(const backend::Plugin& plugin, const memory::Machine& machine) const {
  const size_t granule_bytes = machine.device_is_host ? 256 : device_page_bytes;
  return {
      .experts = expert_shapes,
      .dense_bytes = sdk::round_up(model.weights.total_bytes(), granule_bytes),
      .fixed_bytes = sdk::round_up(fixed_layout(plugin).total_bytes, granule_bytes),
      .host_bytes = host_bytes(machine.host_available_bytes),
      .host_bytes_per_chunk_row = 2 * most_input_bytes(1024, 1) / 1024,
      .page_bytes = layout.page_bytes,
      .layer_page_bytes = layout.layer_page_bytes,
      .page_tokens = model::page_tokens,
      .smaller_kv = whole.is_exact() ? std::vector<memory::KvAlternative>{} : smaller_kv(model, layout.page_bytes),
      .shared_tokens = model::page_tokens * (whole.slot_count * model::pages_for(whole.max_context) +
                                             (whole.slot_count - 1) * kv_cache::KvCache::state_pages(layout)),
      .adjacent_pages = (whole.slot_count - 1) * kv_cache::KvCache::state_pages(layout),
      .step_rows = max_step_rows,
      .chunk_bytes = [this, plugin](uint32_t rows,
                                    uint32_t positions) { return loan_layout(plugin, rows, positions).total_bytes; },
      .tower_bytes = tower() != nullptr ? tower()->largest_loan_bytes(plugin, whole.max_context) : 0};
}

std::vector<experts::LayerSource> StageLoadPlan::expert_sources() const {
  const auto source = [&](const model::ExpertMatrices& matrices) {
    const model::Matrix& first = matrices.first;
    return experts::MatrixSource{whole.file.path(first.shard), first.file_offset, first.data, matrices.stride_bytes};
  };
  std::vector<experts::LayerSource> sources;
  for (const model::Layer& layer : model.layers) {
    if (const auto* mixture = std::get_if<model::Mixture>(&layer.network)) {
      sources.push_back({source(mixture->gate), source(mixture->up), source(mixture->down)});
    }
  }
  return sources;
}

}  // namespace strata::engine
