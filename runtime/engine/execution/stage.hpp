// A device and all that lives on it: weights, experts, sequences and prepared programs.
#pragma once

#include <array>
#include <span>

#include "runtime/engine/execution/input_packer.hpp"
#include "runtime/engine/execution/program_cache.hpp"
#include "runtime/engine/sampling/logit_row.hpp"
#include "runtime/engine/setup/device_weights.hpp"
#include "runtime/engine/setup/fit_model.hpp"
#include "runtime/engine/speculation/draft_chain.hpp"
#include "runtime/engine/vision/image_encoder.hpp"
#include "runtime/kv_cache/kv_cache.hpp"

namespace strata::engine {

// Rows go through `run_step` or `run_chunk`, may then be scored, and become part of their sequences with `keep`.
// Only the last stage can score.
// One thread at a time may use it.
class Stage {
 public:
  using StepKind = ProgramKey::Kind;

  Stage(const FittedStage& plan, const Observer& observer);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  // Once every stage has been constructed; see Tiers::load.
  void load_experts() { tiers_.load(); }
  // Lets go of the device, which must hold no sequence. Until `reload`, only its statistics may be used.
  void unload();
  // If it throws, `unload` must follow.
  void reload(const memory::ArenaPlan& plan);

  // Up to model::max_step_rows rows in all. A prefill_step scores none of them, the other kinds all. Only a
  // tentative_step may be kept in part.
  void run_step(std::span<const Feed> feeds, StepKind kind);
  // As many rows as the plan allows. The inputs of `next`, which then is the next call's `feed`, are gathered
  // meanwhile.
  void run_chunk(const Feed& feed, const std::optional<Feed>& next, const experts::LayerHook& between_layers);
  // Gives the residual of the latest run, which had these feeds, to the stage that runs them next.
  void hand_over(std::span<const Feed> feeds, Stage& next);
  // Keeps the first `kept[i]` rows of each feed of the latest run.
  void keep(std::span<const Feed> feeds, std::span<const uint32_t> kept);

  // Reads what the last of these tokens will need from the disk, ahead of its run.
  void read_ahead(std::span<const Token> tokens) { packer_.read_ahead(tokens); }

  // Scores up to model::max_step_rows rows of the latest run, which become rows 0, 1, ... of `best` and `logits`.
  void score(uint32_t first_row, uint32_t rows);
  // Scores a sequence's last kept row.
  void score_last(kv_cache::Slot slot);
  // For the row's LogitRow::tempered_mass, from the next scoring on. Nothing that scores may be running.
  void set_logit_scale(uint32_t row, float scale) { scores().scales.at(row) = scale; }
  // These three throw if a logit of the rows is not a number.
  [[nodiscard]] Token best(uint32_t row) const;
  [[nodiscard]] LogitRow logit_row(uint32_t row);
  std::span<float> logits(uint32_t first_row, uint32_t rows);
  // Of the draft chain's latest link.
  std::span<float> draft_logits() { return download_logits(0, 1); }

  [[nodiscard]] model::LayerSpan layers() const { return load_plan_->model.span; }
  [[nodiscard]] const backend::Device& device() const { return device_; }
  [[nodiscard]] memory::Arena& arena() { return arena_; }
  [[nodiscard]] const experts::Tiers& tiers() const { return tiers_; }
  [[nodiscard]] kv_cache::KvCache& sequences() { return sequences_; }
  backend::KernelLog* start_timing() { return resident_->programs.start_timing(); }
  // Null without a draft head.
  [[nodiscard]] DraftChain* draft_chain() { return resident_->draft_chain.get(); }
  // Null but in the first stage of a model that sees images.
  [[nodiscard]] ImageEncoder* image_encoder() { return image_encoder_ ? &*image_encoder_ : nullptr; }

 private:
  // In pinned memory, for the device. See model::HeadOutputs.
  struct Scores {
    std::array<Token, size_t{model::max_step_rows} * most_listed_tokens> best;
    std::array<float, size_t{model::max_step_rows} * most_listed_tokens> best_logits;
    std::array<float, size_t{model::max_step_rows} * 2> sums;
    std::array<float, model::max_step_rows> scales;
  };

  // What it has of the device outside the arena, and what knows addresses in there.
  struct Resident {
    explicit Resident(Stage& stage);

    backend::Buffer memory;  // laid out as fixed_ says
    backend::Buffer step_inputs;
    backend::Buffer commit_inputs;
    std::array<backend::Buffer, 2> chunk_inputs;  // this chunk's and the next one's
    std::vector<Token> gathered_keys;             // chunk_inputs[0] has the inputs of the last gathered_rows of these
    uint32_t gathered_rows = 0;
    backend::Buffer scores;
    backend::Buffer logits;
    model::Lowering lowering;
    ProgramCache programs;
    std::unique_ptr<DraftChain> draft_chain;
  };

  [[nodiscard]] std::byte* fixed(size_t offset) const { return resident_->memory.data() + offset; }
  [[nodiscard]] const model::Lowering& lowering() const { return resident_->lowering; }
  [[nodiscard]] ProgramCache& programs() { return resident_->programs; }
  [[nodiscard]] Scores& scores() const { return *resident_->scores.as<Scores>(); }
  [[nodiscard]] model::HeadOutputs head_outputs() const;
  [[nodiscard]] experts::LayerRange expert_layers() const;
  [[nodiscard]] size_t room_to_mirror(const Feed& feed, size_t workspace_bytes) const;
  void upload_inputs(std::span<const Feed> feeds, std::byte* packed, std::byte* to);
  void commit(std::span<const Feed> feeds, std::span<const uint32_t> kept);
  std::span<float> download_logits(uint32_t first_row, uint32_t rows);
  void score_at(const std::byte* residual, uint32_t rows);

  std::shared_ptr<const StageLoadPlan> load_plan_;
  backend::Device device_;
  uint32_t listed_tokens_;
  FixedLayout fixed_;
  std::unique_ptr<DeviceWeights> weights_;  // first, since their upload pins memory for a while
  memory::Arena arena_;
  experts::Tiers tiers_;
  InputPacker packer_;

  backend::Queue queue_;
  kv_cache::KvCache sequences_;
  std::unique_ptr<Resident> resident_;  // null while it is unloaded
  std::optional<ImageEncoder> image_encoder_;

  const std::byte* residual_ = nullptr;   // of the latest run's rows
  std::span<std::byte> chunk_workspace_;  // empty if that run was a decode step
  bool is_tentative_ = false;
};

}  // namespace strata::engine
