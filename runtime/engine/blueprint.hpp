// All that is known about running a model before any device is open: its programs' shapes and the memory they need.
#pragma once

#include <array>
#include <optional>

#include "runtime/backend/plugin.hpp"
#include "runtime/engine/options.hpp"
#include "runtime/experts/tiers.hpp"
#include "runtime/model/lowering.hpp"
#include "runtime/plan/plan.hpp"

namespace strata::engine {

// A stage's one allocation outside the arena and the weights, by offset. Row buffers hold a whole window.
struct FixedLayout {
  size_t inputs = 0;
  size_t commit_inputs = 0;
  size_t residual = 0;
  size_t head_residual = 0;
  size_t logits = 0;
  size_t journals = 0;
  size_t sequences = 0;
  size_t draft_places = 0;
  size_t draft_sequences = 0;
  size_t draft_cell_inputs = 0;
  size_t draft_residuals = 0;
  size_t workspace = 0;
  size_t workspace_bytes = 0;
  size_t total_bytes = 0;
};

// What the host gives a launch that adds cells to the draft head.
struct DraftCellInputs {
  static constexpr uint32_t max_rows = 1024;  // few enough that its workspace is smaller than a large chunk's

  strata_sequence sequence;
  std::array<Token, max_rows> tokens;
};

// What a prompt chunk borrows, by offset.
struct LoanLayout {
  size_t inputs = 0;
  size_t residual = 0;
  size_t workspace = 0;
  size_t total_bytes = 0;
};

struct Blueprint {
  // Opens the model's files.
  explicit Blueprint(Options chosen);

  [[nodiscard]] backend::Requirements requirements() const;
  [[nodiscard]] FixedLayout fixed_layout(const backend::Plugin& plugin) const;
  [[nodiscard]] LoanLayout loan_layout(const backend::Plugin& plugin, uint32_t rows, uint32_t position_limit) const;
  [[nodiscard]] plan::MemoryPlan plan(const backend::Plugin& plugin, const FixedLayout& fixed,
                                      const plan::Machine& machine) const;
  // What `device` and this machine have free now.
  [[nodiscard]] plan::Machine measure(const backend::Device& device) const;
  [[nodiscard]] uint64_t conversation_cache_bytes(uint64_t free_host_bytes) const;
  [[nodiscard]] std::vector<experts::LayerSource> expert_sources() const;

  [[nodiscard]] bool is_exact() const { return options.precision == Precision::f32; }
  [[nodiscard]] size_t residual_row_bytes() const { return sizeof(float) * model.config.residual_width(); }
  [[nodiscard]] size_t logits_row_bytes() const { return sizeof(float) * model.config.vocabulary_size; }
  // Windows come in two kinds, since short contexts need not select blocks. This is the limit of the kind for `cells`.
  [[nodiscard]] uint32_t window_position_limit(uint32_t cells) const;

  Options options;
  uint32_t slot_count;  // sequences that can be on the devices at once
  gguf::ModelFile file;
  std::optional<gguf::ModelFile> draft_file;  // the one with the draft head, if that is used
  model::Model model;
  model::StateLayout layout;
  uint32_t max_context;
  plan::ExpertShapes expert_shapes;

 private:
  // A program with addresses that must never be used.
  [[nodiscard]] sdk::Program trunk_for_sizing(experts::Pass pass, model::Batch batch) const;
  [[nodiscard]] sdk::Program draft_for_sizing() const;
  [[nodiscard]] size_t draft_cells_workspace_bytes(const backend::Plugin& plugin, uint32_t rows) const;
  [[nodiscard]] size_t window_workspace_bytes(const backend::Plugin& plugin) const;
  [[nodiscard]] size_t host_bytes(uint64_t free_host_bytes) const;

  model::Lowering sizing_;
};

// Lowering::trunk, wired as the tiers ask.
sdk::Program lower_trunk(const model::Lowering& lowering, const model::Batch& batch, const experts::Wiring& wiring,
                         const model::TrunkOutputs& outputs);

}  // namespace strata::engine
