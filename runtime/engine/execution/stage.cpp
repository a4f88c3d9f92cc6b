#include "runtime/engine/execution/stage.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <stdexcept>

#include "runtime/kv_cache/page_mirror.hpp"

namespace strata::engine {
namespace {

using experts::Pass;

DeviceWeights::Progress progress_of(const Observer& observer, std::string_view phase) {
  return [progress = observer.progress, phase](uint64_t done_bytes, uint64_t total_bytes) {
    if (progress) progress(phase, done_bytes, total_bytes);
  };
}

experts::Settings tier_settings(const FittedStage& plan, const Observer& observer) {
  const LoadPlan& whole = plan.load_plan->whole;
  experts::Settings settings = whole.options.experts;
  settings.exact = whole.is_exact();
  settings.helper = plan.helper;
  if (!plan.load_plan->expert_shapes.layers.empty()) {  // then every layer has experts
    settings.first_layer = plan.load_plan->model.span.first;
    settings.model_layers = whole.model.config.layer_count;
  }
  settings.progress = progress_of(observer, "experts");
  if (observer.notice) settings.notice = observer.notice;
  return settings;
}

backend::Buffer pinned_inputs(const backend::Device& device, const StageLoadPlan& load_plan, uint32_t rows) {
  return {device, STRATA_MEMORY_PINNED, load_plan.most_input_bytes(rows, load_plan.whole.slot_count)};
}

}  // namespace

Stage::Stage(const FittedStage& plan, const Observer& observer)
    : load_plan_(plan.load_plan),
      device_(plan.device),
      listed_tokens_(load_plan_->listed_tokens(device_.plugin())),
      fixed_(load_plan_->fixed_layout(device_.plugin())),
      weights_(std::make_unique<DeviceWeights>(device_, load_plan_->model.weights, plan.memory.shares_host_memory,
                                               progress_of(observer, "weights"))),
      arena_(device_, plan.memory),
      tiers_(device_, plan.worker, plan.memory, arena_, load_plan_->expert_sources(), tier_settings(plan, observer)),
      packer_(load_plan_->whole.file, load_plan_->model, load_plan_->whole.options.ple_io),
      queue_(device_),
      sequences_(queue_, arena_, plan.memory.max_context, load_plan_->layout, load_plan_->whole.slot_count),
      resident_(std::make_unique<Resident>(*this)) {
  if (const VisionPlan* vision = load_plan_->tower()) image_encoder_.emplace(*vision, device_, queue_, arena_);
}

Stage::Resident::Resident(Stage& stage)
    : memory(stage.device_, STRATA_MEMORY_DEVICE, stage.fixed_.total_bytes),
      step_inputs(pinned_inputs(stage.device_, *stage.load_plan_, model::max_step_rows)),
      commit_inputs(stage.device_, STRATA_MEMORY_PINNED, stage.load_plan_->whole.slot_count * sizeof(strata_sequence)),
      chunk_inputs{pinned_inputs(stage.device_, *stage.load_plan_, stage.tiers_.plan().largest_chunk_rows()),
                   pinned_inputs(stage.device_, *stage.load_plan_, stage.tiers_.plan().largest_chunk_rows())},
      scores(stage.device_, STRATA_MEMORY_PINNED, sizeof(Scores)),
      logits(stage.device_, STRATA_MEMORY_PINNED, model::max_step_rows * stage.load_plan_->logits_row_bytes()),
      lowering(stage.load_plan_->model, stage.load_plan_->layout, stage.weights_->addresses(),
               stage.load_plan_->whole.is_exact()),
      programs(stage.device_, stage.queue_,
               memory.bytes().subspan(stage.fixed_.workspace, stage.fixed_.workspace_bytes)) {
  scores.as<Scores>()->scales.fill(1);
  stage.sequences_.enter(stage.device_, memory.data() + stage.fixed_.sequences);
  if (!stage.load_plan_->model.draft_head) return;
  draft_chain = std::make_unique<DraftChain>(DraftChain::Home{*stage.load_plan_, stage.device_, lowering, stage.queue_,
                                                              stage.sequences_, programs, memory.data(), stage.fixed_},
                                             stage.tiers_.plan().shares_host_memory);
}

Stage::~Stage() { queue_.drain(); }

void Stage::unload() {
  queue_.drain();
  resident_.reset();
  weights_.reset();
  sequences_.leave();
  tiers_.leave_device();
  queue_.close();
}

void Stage::reload(const memory::ArenaPlan& plan) {
  queue_ = backend::Queue(device_);
  weights_ = std::make_unique<DeviceWeights>(device_, load_plan_->model.weights, tiers_.plan().shares_host_memory,
                                             progress_of({}, "weights"));
  resident_ = std::make_unique<Resident>(*this);
  tiers_.return_to_device(plan);
}

void Stage::run_step(std::span<const Feed> feeds, StepKind kind) {
  model::Batch batch{.rows = total_rows(feeds),
                     .sequences = static_cast<uint32_t>(feeds.size()),
                     .is_replayed = kind != StepKind::prefill_step,
                     .inputs = fixed(fixed_.inputs),
                     .has_images = have_images(feeds)};
  for (const Feed& feed : feeds) {
    sequences_.reserve(feed.slot, feed.length());
    batch.position_limit = std::max(batch.position_limit, load_plan_->whole.step_position_limit(feed.length()));
  }
  residual_ = fixed(fixed_.residual);
  chunk_workspace_ = {};
  is_tentative_ = kind == StepKind::tentative_step;
  const ProgramKey key{.kind = kind,
                       .rows = batch.rows,
                       .sequences = batch.sequences,
                       .position_limit = batch.position_limit,
                       .has_images = batch.has_images};
  const auto& program = programs().get(key, [&] {
    return lower_trunk(
        lowering(), batch, tiers_.wiring(Pass::step, batch.rows),
        {.residual = fixed(fixed_.residual),
         .journals = is_tentative_ ? fixed(fixed_.journals) : nullptr,
         .head = batch.is_replayed && load_plan_->model.is_last() ? head_outputs() : model::HeadOutputs{}});
  });
  packer_.pack(feeds, resident_->step_inputs.data());
  upload_inputs(feeds, resident_->step_inputs.data(), fixed(fixed_.inputs));
  arena_.end_loan();
  tiers_.run_step(queue_, program, batch.rows, expert_layers());
}

void Stage::run_chunk(const Feed& feed, const std::optional<Feed>& next, const experts::LayerHook& between_layers) {
  const auto gather = [&](const Feed& rows, const backend::Buffer& into) {
    return std::async(std::launch::async, [this, &rows, &into] { packer_.pack({&rows, 1}, into.data()); });
  };
  std::future<void> gathering;
  const bool is_gathered = std::exchange(resident_->gathered_rows, 0) == feed.rows &&
                           prefix_keys(feed.tokens, feed.media) == resident_->gathered_keys;
  if (!is_gathered) gathering = gather(feed, resident_->chunk_inputs[0]);

  queue_.synchronize();
  sequences_.resize(feed.slot, feed.length());
  const LoanLayout layout = load_plan_->loan_layout(device_.plugin(), feed.rows, feed.length());
  const size_t mirror_bytes = room_to_mirror(feed, layout.total_bytes);
  const std::span<std::byte> lent = arena_.lend(tiers_.plan().loan_bytes(feed.rows, layout.total_bytes + mirror_bytes));
  const std::span<std::byte> ring = lent.first(tiers_.plan().ring_bytes(feed.rows));
  const std::span<std::byte> loan = lent.subspan(ring.size() + mirror_bytes);
  const model::Batch batch{.rows = feed.rows,
                           .position_limit = feed.length(),
                           .inputs = &loan[layout.inputs],
                           .has_images = have_images({&feed, 1})};
  const backend::Executable program = programs().prepare(
      lower_trunk(lowering(), batch, tiers_.wiring(Pass::chunk, feed.rows), {&loan[layout.residual]}),
      loan.subspan(layout.workspace), false);
  residual_ = &loan[layout.residual];
  chunk_workspace_ = loan.subspan(layout.workspace);
  is_tentative_ = false;

  if (gathering.valid()) gathering.get();
  if (next) gathering = gather(*next, resident_->chunk_inputs[1]);
  upload_inputs({&feed, 1}, resident_->chunk_inputs[0].data(), &loan[layout.inputs]);
  if (mirror_bytes == 0) {
    tiers_.run_chunk(queue_, program, feed.rows, expert_layers(), ring, between_layers);
  } else {
    kv_cache::PageMirror mirror(sequences_, feed.slot, feed.first_position(), lent.subspan(ring.size(), mirror_bytes));
    mirror.enter_next_layer();
    tiers_.run_chunk(queue_, program, feed.rows, expert_layers(), ring, [&](double done_share) {
      if (between_layers) between_layers(done_share);
      mirror.enter_next_layer();
    });
    mirror.finish();
  }
  if (next) {
    gathering.get();
    std::swap(resident_->chunk_inputs[0], resident_->chunk_inputs[1]);
    resident_->gathered_keys = prefix_keys(next->tokens, next->media);
    resident_->gathered_rows = next->rows;
  }
}

// 0 if a mirror of the pages in RAM does not pay, or does not fit the plan.
size_t Stage::room_to_mirror(const Feed& feed, size_t workspace_bytes) const {
  if (feed.rows < memory::least_mirroring_rows || tiers_.plan().shares_host_memory) return 0;
  const size_t bytes = kv_cache::PageMirror::bytes_for(load_plan_->layout, sequences_.pages_in_ram(feed.slot).size());
  const uint64_t room_bytes = std::min(arena_.plan().max_loan_bytes, arena_.plan().arena_bytes - arena_.kv_bytes());
  return tiers_.plan().loan_bytes(feed.rows, workspace_bytes + bytes) <= room_bytes ? bytes : 0;
}

void Stage::upload_inputs(std::span<const Feed> feeds, std::byte* packed, std::byte* to) {
  auto* described = reinterpret_cast<strata_sequence*>(packed);
  uint32_t rows = 0;
  for (const Feed& feed : feeds) {
    *described++ = sequences_.describe(feed.slot, rows, feed.rows, feed.first_position());
    rows += feed.rows;
  }
  queue_.copy(to, packed, layout_for(load_plan_->model, feeds).total_bytes);
}

void Stage::hand_over(std::span<const Feed> feeds, Stage& next) {
  const uint32_t rows = total_rows(feeds);
  const backend::Buffer& inputs =
      chunk_workspace_.empty() ? next.resident_->step_inputs : next.resident_->chunk_inputs[0];
  const model::InputLayout layout = layout_for(next.load_plan_->model, feeds);
  queue_.copy(inputs.data() + layout.entering_offset, residual_, rows * load_plan_->residual_row_bytes());
  queue_.synchronize();
}

void Stage::keep(std::span<const Feed> feeds, std::span<const uint32_t> kept) {
  if (is_tentative_ && load_plan_->layout.journal_bytes != 0) commit(feeds, kept);
  if (!load_plan_->model.is_last()) return;
  const size_t row_bytes = load_plan_->residual_row_bytes();
  const bool is_chunk = !chunk_workspace_.empty();
  DraftChain* chain = draft_chain();
  uint32_t first_row = 0;
  for (size_t i = 0; i < feeds.size(); first_row += feeds[i++].rows) {
    if (kept[i] == 0) continue;
    const Feed absorbed{feeds[i].slot, feeds[i].tokens.first(feeds[i].first_position() + kept[i]), kept[i]};
    const std::byte* residual = residual_ + first_row * row_bytes;
    std::byte* last = sequences_.last_residual(absorbed.slot);
    if (chain != nullptr && is_chunk) chain->absorb_chunk(absorbed, last, residual, chunk_workspace_);
    if (chain != nullptr && !is_chunk) chain->absorb(absorbed, last, residual);
    queue_.copy(last, residual + (absorbed.rows - 1) * row_bytes, row_bytes);
  }
  if (is_chunk) queue_.synchronize();  // the loan may end at any time
}

void Stage::commit(std::span<const Feed> feeds, std::span<const uint32_t> kept) {
  const model::Batch batch{.rows = model::max_step_rows,
                           .sequences = static_cast<uint32_t>(feeds.size()),
                           .position_limit = load_plan_->whole.max_context,
                           .is_replayed = true,
                           .inputs = fixed(fixed_.commit_inputs)};
  uint32_t first_row = 0;
  for (size_t i = 0; i < feeds.size(); first_row += feeds[i++].rows) {
    resident_->commit_inputs.as<strata_sequence>()[i] =
        sequences_.describe(feeds[i].slot, first_row, kept[i], feeds[i].first_position());
  }
  queue_.copy(fixed(fixed_.commit_inputs), resident_->commit_inputs.data(), feeds.size() * sizeof(strata_sequence));
  queue_.launch(programs().get({.kind = ProgramKey::Kind::commit, .sequences = batch.sequences},
                               [&] { return lowering().commit(batch, fixed(fixed_.journals)); }));
}

void Stage::score(uint32_t first_row, uint32_t rows) {
  score_at(residual_ + first_row * load_plan_->residual_row_bytes(), rows);
}

void Stage::score_last(kv_cache::Slot slot) { score_at(sequences_.last_residual(slot), 1); }

void Stage::score_at(const std::byte* residual, uint32_t rows) {
  queue_.copy(fixed(fixed_.head_residual), residual, rows * load_plan_->residual_row_bytes());
  queue_.launch(programs().get({.kind = ProgramKey::Kind::head, .rows = rows},
                               [&] { return lowering().head(rows, fixed(fixed_.head_residual), head_outputs()); }));
  queue_.synchronize();
}

Token Stage::best(uint32_t row) const {
  if (std::isnan(scores().sums.at(listed_tokens_ > 1 ? 2 * row : row))) {
    throw std::runtime_error(
        "the model's logits are not numbers; check the model file's checksum, and if it is sound try --precision f32 "
        "or another backend");
  }
  return scores().best.at(size_t{row} * listed_tokens_);
}

LogitRow Stage::logit_row(uint32_t row) {
  static_cast<void>(best(row));
  LogitRow found{.all = [this, row] { return download_logits(row, 1); }};
  if (listed_tokens_ == 1) return found;
  found.tokens = std::span(scores().best).subspan(size_t{row} * listed_tokens_, listed_tokens_);
  found.logits = std::span(scores().best_logits).subspan(size_t{row} * listed_tokens_, listed_tokens_);
  found.mass = scores().sums.at(size_t{2} * row);
  found.tempered_mass = scores().sums.at(size_t{2} * row + 1);
  return found;
}

std::span<float> Stage::logits(uint32_t first_row, uint32_t rows) {
  for (uint32_t row = first_row; row < first_row + rows; ++row) static_cast<void>(best(row));
  return download_logits(first_row, rows);
}

std::span<float> Stage::download_logits(uint32_t first_row, uint32_t rows) {
  const size_t row_bytes = load_plan_->logits_row_bytes();
  queue_.copy(resident_->logits.data(), fixed(fixed_.logits) + first_row * row_bytes, rows * row_bytes);
  queue_.synchronize();
  return {resident_->logits.as<float>(), rows * row_bytes / sizeof(float)};
}

model::HeadOutputs Stage::head_outputs() const {
  return {.logits = fixed(fixed_.logits),
          .best = scores().best.data(),
          .listed = listed_tokens_,
          .sums = scores().sums.data(),
          .best_logits = scores().best_logits.data(),
          .scales = scores().scales.data()};
}

experts::LayerRange Stage::expert_layers() const {
  return {0, static_cast<uint32_t>(load_plan_->expert_shapes.layers.size())};
}

}  // namespace strata::engine
