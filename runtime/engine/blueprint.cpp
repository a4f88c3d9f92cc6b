#include "runtime/engine/blueprint.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/engine/input_packer.hpp"
#include "runtime/model/draft_head.hpp"
#include "runtime/model/inputs.hpp"
#include "runtime/platform/machine.hpp"
#include "runtime/state/conversation_cache.hpp"

namespace strata::engine {
namespace {

using model::claim;
using model::max_window_rows;

constexpr uint32_t default_context = 32768;
constexpr uint32_t largest_context = 1U << 24;
constexpr size_t device_page_bytes = 2 * plan::mib;

// Aligned, not null, and far from any real memory.
std::byte* nowhere() {
  return reinterpret_cast<std::byte*>(uintptr_t{1} << 60);  // NOLINT(performance-no-int-to-ptr)
}

model::HeadOutputs head_for_sizing() { return {nowhere(), nowhere(), nowhere()}; }

model::CacheTypes cache_types(KvFormat format) {
  switch (format) {
    case KvFormat::fp16: return {STRATA_CACHE_F16, STRATA_CACHE_F16};
    case KvFormat::int8: return {STRATA_CACHE_INT8, STRATA_CACHE_INT8};
    case KvFormat::k8v4: return {STRATA_CACHE_INT8, STRATA_CACHE_INT4};
    default: return {STRATA_CACHE_INT4, STRATA_CACHE_INT4};
  }
}

std::vector<plan::KvAlternative> smaller_kv(const model::Model& model, size_t page_bytes) {
  std::vector<std::pair<const char*, KvFormat>> formats{{"int8", KvFormat::int8}};
  if (model.config.attention.head_width % 32 == 0) {
    formats.insert(formats.end(), {{"k8v4", KvFormat::k8v4}, {"q4_0", KvFormat::q4_0}});
  }
  std::vector<plan::KvAlternative> smaller;
  for (const auto& [name, format] : formats) {
    const size_t bytes = model::StateLayout(model, cache_types(format)).page_bytes;
    if (bytes < page_bytes) smaller.push_back({name, bytes});
  }
  return smaller;
}

uint32_t checked_parallel(const Options& options) {
  if (options.parallel < 1 || options.parallel > max_window_rows) {
    throw std::runtime_error(
        fmt::format("--parallel is {}, but must be from 1 to {}", options.parallel, max_window_rows));
  }
  const bool is_share = options.reply_share > 0 && options.reply_share < 1;
  if (!is_share) throw std::runtime_error("--reply-share must be above 0 and below 1");
  return options.parallel;
}

uint32_t choose_context(const Options& options, const model::Config& config) {
  const uint32_t context = options.max_context.value_or(std::min(config.trained_context, default_context));
  if (context < 2 || context > largest_context) {
    throw std::runtime_error(fmt::format("--max-context is {}, but must be from 2 to {}", context, largest_context));
  }
  return context;
}

std::optional<gguf::ModelFile> open_draft_file(const DraftOptions& drafts, const gguf::ModelFile& file) {
  if (std::max(drafts.rows, drafts.head_rows.value_or(0)) > max_window_rows) {
    throw std::runtime_error(fmt::format("--spec and --mtp-max-t must be at most {}", max_window_rows));
  }
  const auto path = drafts.head_depth() > 0 ? model::find_draft_head(file, drafts.head) : std::nullopt;
  return path ? std::optional(gguf::ModelFile(*path)) : std::nullopt;
}

plan::ExpertShapes shapes_of_experts(const model::Model& model) {
  const model::FeedForwardConfig& moe = model.config.feed_forward;
  plan::ExpertShapes shapes{model.config.width, moe.width, moe.expert_count, moe.experts_used, {}};
  for (const model::Layer& layer : model.layers) {
    if (const auto* mixture = std::get_if<model::Mixture>(&layer.network)) {
      shapes.layers.push_back({mixture->gate.first.type, mixture->down.first.type});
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
                                    .host_results = wiring.host_results};
  sdk::Program program = lowering.trunk(batch, experts, outputs);
  program.settings.mailbox = wiring.mailbox;
  program.settings.first_ticket = wiring.first_ticket;
  program.settings.mailbox_deadline_ms = wiring.mailbox_deadline_ms;
  return program;
}

Blueprint::Blueprint(Options chosen)
    : options(std::move(chosen)),
      slot_count(checked_parallel(options)),
      file(options.model),
      draft_file(open_draft_file(options.drafts, file)),
      model(file, draft_file ? &*draft_file : nullptr),
      layout(model, is_exact() ? model::CacheTypes{STRATA_CACHE_F32, STRATA_CACHE_F32} : cache_types(options.kv)),
      max_context(choose_context(options, model.config)),
      expert_shapes(shapes_of_experts(model)),
      sizing_(model, layout, std::vector<const void*>(model.weights.entries().size(), nowhere()), is_exact()) {}

uint32_t Blueprint::window_position_limit(uint32_t cells) const {
  const uint32_t dense_limit = model::dense_position_limit(model.config);
  return cells <= dense_limit ? std::min(dense_limit, max_context) : max_context;
}

sdk::Program Blueprint::trunk_for_sizing(experts::Pass pass, model::Batch batch) const {
  const bool is_window = pass == experts::Pass::window;
  batch.inputs = nowhere();
  batch.is_replayed = is_window;
  return lower_trunk(sizing_, batch, experts::wiring_for_sizing(pass),
                     {.residual = nowhere(),
                      .journals = is_window && batch.rows > 1 ? nowhere() : nullptr,
                      .head = is_window ? head_for_sizing() : model::HeadOutputs{}});
}

sdk::Program Blueprint::draft_for_sizing() const {
  return sizing_.draft({.position_limit = max_context, .is_replayed = true, .inputs = nowhere()},
                       {options.drafts.norm, nowhere(), nowhere(), nowhere()},
                       reinterpret_cast<const strata_expert_place*>(nowhere()),
                       {.residual = nowhere(), .head = head_for_sizing()});
}

size_t Blueprint::draft_cells_workspace_bytes(const backend::Plugin& plugin, uint32_t rows) const {
  if (!model.draft_head || rows == 0) return 0;
  return plugin.workspace_bytes(sizing_.draft_cells({.rows = rows, .position_limit = max_context, .inputs = nowhere()},
                                                    {options.drafts.norm, nowhere(), nowhere(), nowhere()}));
}

backend::Requirements Blueprint::requirements() const {
  backend::Requirements needed;
  needed.add(trunk_for_sizing(experts::Pass::window, {.position_limit = max_context}));
  if (model.draft_head) needed.add(draft_for_sizing());
  if (options.drafts.is_on()) needed.add(sizing_.commit({.inputs = nowhere()}, nowhere()));
  return needed;
}

// A plugin picks its kernels by the number of rows, so fewer rows can need more workspace.
size_t Blueprint::window_workspace_bytes(const backend::Plugin& plugin) const {
  size_t bytes = model.draft_head ? plugin.workspace_bytes(draft_for_sizing()) : 0;
  for (uint32_t rows = 1; rows <= max_window_rows; ++rows) {
    const model::Batch batch{.rows = rows, .sequences = std::min(rows, slot_count), .position_limit = max_context};
    bytes = std::max({bytes, plugin.workspace_bytes(trunk_for_sizing(experts::Pass::window, batch)),
                      draft_cells_workspace_bytes(plugin, rows),
                      plugin.workspace_bytes(sizing_.head(rows, nowhere(), head_for_sizing()))});
  }
  return bytes + bytes / 4 + 64 * 1024;  // the variants that were not measured place their temporaries differently
}

FixedLayout Blueprint::fixed_layout(const backend::Plugin& plugin) const {
  FixedLayout fixed{.workspace_bytes = window_workspace_bytes(plugin)};
  size_t& total = fixed.total_bytes;
  fixed.inputs = claim(total, model::InputLayout(model, max_window_rows, slot_count).total_bytes);
  fixed.commit_inputs = claim(total, slot_count * sizeof(strata_sequence));
  fixed.residual = claim(total, max_window_rows * residual_row_bytes());
  fixed.head_residual = claim(total, max_window_rows * residual_row_bytes());
  fixed.logits = claim(total, max_window_rows * logits_row_bytes());
  fixed.journals = claim(total, layout.journal_bytes);
  fixed.sequences = claim(total, state::SequenceStore::fixed_bytes(layout, slot_count, max_context));
  if (model.draft_head) {
    const uint32_t expert_count = std::get<model::Mixture>(model.draft_head->layer.network).router.rows;
    fixed.draft_places = claim(total, expert_count * sizeof(strata_expert_place));
    fixed.draft_sequences = claim(total, max_window_rows * sizeof(strata_sequence));
    fixed.draft_cell_inputs = claim(total, sizeof(DraftCellInputs));
    fixed.draft_residuals = claim(total, max_window_rows * residual_row_bytes());
  }
  fixed.workspace = claim(total, fixed.workspace_bytes);
  return fixed;
}

LoanLayout Blueprint::loan_layout(const backend::Plugin& plugin, uint32_t rows, uint32_t position_limit) const {
  const auto program = trunk_for_sizing(experts::Pass::chunk, {.rows = rows, .position_limit = position_limit});
  // The draft head takes all rows but the first, in pieces.
  const size_t workspace_bytes =
      std::max({plugin.workspace_bytes(program),
                draft_cells_workspace_bytes(plugin, std::min(rows - 1, DraftCellInputs::max_rows)),
                draft_cells_workspace_bytes(plugin, (rows - 1) % DraftCellInputs::max_rows)});
  LoanLayout loan;
  loan.inputs = claim(loan.total_bytes, model::InputLayout(model, rows, 1).total_bytes);
  loan.residual = claim(loan.total_bytes, rows * residual_row_bytes());
  loan.workspace = claim(loan.total_bytes, workspace_bytes);
  return loan;
}

uint64_t Blueprint::conversation_cache_bytes(uint64_t free_host_bytes) const {
  const std::array layouts{&layout};
  return state::ConversationCache::budget_bytes(options.reuse, state::BlockSizes(layouts), slot_count, max_context,
                                                free_host_bytes);
}

size_t Blueprint::host_bytes(uint64_t free_host_bytes) const {
  const uint32_t chunk_rows = std::min(options.memory.chunk_rows, max_context);
  return InputPacker::host_bytes(model, options.ple_io) + 2 * model::InputLayout(model, chunk_rows, 1).total_bytes +
         max_window_rows * logits_row_bytes() + (model.draft_head ? model.embedding.bytes().size() : 0) +
         conversation_cache_bytes(free_host_bytes);
}

plan::Machine Blueprint::measure(const backend::Device& device) const {
  uint64_t expert_bytes = 0;
  for (const model::Layer& layer : model.layers) {
    if (const auto* mixture = std::get_if<model::Mixture>(&layer.network)) {
      expert_bytes +=
          mixture->router.rows * (2 * mixture->gate.first.bytes().size() + mixture->down.first.bytes().size());
    }
  }
  const uint64_t free_host_bytes = available_host_bytes();
  const strata_memory_info memory =
      device.query_memory(std::min(expert_bytes, free_host_bytes) + host_bytes(free_host_bytes));
  return {.device_is_host = device.is_host(),
          .device_free_bytes = memory.free_bytes,
          .overhead_bytes = memory.overhead_bytes,
          .future_overhead_bytes = memory.future_overhead_bytes,
          .host_available_bytes = free_host_bytes};
}

plan::MemoryPlan Blueprint::plan(const backend::Plugin& plugin, const FixedLayout& fixed,
                                 const plan::Machine& machine) const {
  const size_t granule_bytes = machine.device_is_host ? 256 : device_page_bytes;
  const plan::ModelNeeds needs{
      .experts = expert_shapes,
      .dense_bytes = sdk::round_up(model.weights.total_bytes(), granule_bytes),
      .fixed_bytes = sdk::round_up(fixed.total_bytes, granule_bytes),
      .host_bytes = host_bytes(machine.host_available_bytes),
      .page_bytes = layout.page_bytes,
      .page_cells = model::page_cells,
      .smaller_kv = is_exact() ? std::vector<plan::KvAlternative>{} : smaller_kv(model, layout.page_bytes),
      .shared_cells = model::page_cells * (slot_count * model::pages_for(max_context) +
                                           (slot_count - 1) * state::SequenceStore::state_pages(layout)),
      .window_rows = max_window_rows,
      .chunk_bytes = [&](uint32_t rows, uint32_t positions) {
        return loan_layout(plugin, rows, positions).total_bytes;
      }};
  plan::Settings settings = options.memory;
  settings.max_context = max_context;
  try {
    return plan::make_plan(needs, machine, settings);
  } catch (const plan::PlanError& error) {
    if (!model.draft_head) throw;
    const size_t head_bytes = model.weights.total_bytes() - model::Model(file).weights.total_bytes();
    throw plan::PlanError(
        fmt::format("{}. The draft head takes {} MiB, which --spec 0 frees", error.what(), head_bytes / plan::mib + 1));
  }
}

std::vector<experts::LayerSource> Blueprint::expert_sources() const {
  const auto source = [&](const model::ExpertMatrices& matrices) {
    const model::Matrix& first = matrices.first;
    return experts::MatrixSource{file.path(first.shard), first.file_offset, first.data, matrices.stride_bytes};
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
