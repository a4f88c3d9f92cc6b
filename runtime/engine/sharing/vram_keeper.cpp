#include "runtime/engine/sharing/vram_keeper.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "runtime/memory/planner/room.hpp"
#include "runtime/platform/cleanup.hpp"

namespace strata::engine {

using memory::left_of;
using memory::mib;

VramKeeper::VramKeeper(const FittedModel& model, Runner& runner, std::function<void()> vacate, const Observer& observer)
    : model_(model), runner_(runner), vacate_(std::move(vacate)), notice_(observer.notice) {
  for (size_t stage = 0; stage < model.stages.size(); ++stage) {
    const backend::Device& device = model.stages[stage].device;
    auto card = std::ranges::find(cards_, device, &Card::device);
    if (card == cards_.end()) card = cards_.emplace(card, device);
    card->add(model.stages[stage], *runner.stages()[stage]);
    gpus_.push_back(device);
    if (const auto& helper = model.stages[stage].helper) gpus_.push_back(*helper);
  }
  std::erase_if(gpus_, [](const backend::Device& device) { return device.is_host(); });
  const std::optional<double> calm_seconds = model.load_plan->options.regrow_after_seconds;
  for (size_t index = 0; calm_seconds && index < cards_.size(); ++index) {
    const Card& card = cards_[index];
    // An integrated GPU's free memory comes and goes with the page cache.
    const bool has_own_memory = !card.device().is_host() && !card.device().is_integrated();
    if (has_own_memory && card.least_bytes() < card.most_bytes({})) policies_.emplace(index, *calm_seconds);
  }
}

uint64_t VramKeeper::held_bytes() const {
  uint64_t bytes = 0;
  for (size_t stage = 0; is_loaded_ && stage < model_.stages.size(); ++stage) {
    const memory::MemoryPlan& plan = model_.stages[stage].memory;
    if (plan.shares_host_memory) continue;
    bytes += plan.dense_bytes + plan.fixed_bytes + plan.table_bytes + plan.helper_bytes +
             runner_.stages()[stage]->arena().held_bytes();
  }
  return bytes;
}

uint64_t VramKeeper::fitting_bytes(const Card& card) const {
  return std::min(card.most_bytes(asked_reserve_bytes_), left_of(card.room_bytes(is_loaded_), reserve_bytes(card)));
}

void VramKeeper::set_reserve(std::optional<uint64_t> bytes) {
  uint64_t most_bytes = UINT64_MAX;
  for (const Card& card : cards_) most_bytes = std::min(most_bytes, card.most_reserve_bytes(is_loaded_));
  if (!is_loaded_) close_devices();  // asking has opened them
  if (bytes > most_bytes) {
    throw VramShortage(
        fmt::format("at most {} MiB can be left free beside a context of {} tokens; ask for that, or unload the model",
                    most_bytes / mib, model_.load_plan->max_context),
        most_bytes);
  }
  asked_reserve_bytes_ = bytes;
  if (!is_loaded_) return;
  for (Card& card : cards_) card.resize(fitting_bytes(card), vacate_);
}

void VramKeeper::unload() {
  vacate_();
  is_loaded_ = false;
  for (const auto& stage : runner_.stages()) stage->unload();
  close_devices();
}

void VramKeeper::close_devices() {
  is_pinning_ = false;
  for (const backend::Device& gpu : gpus_) gpu.close();
}

// It asks before it allocates, since some drivers let a full card spill into RAM.
void VramKeeper::require_room() const {
  for (const Card& card : cards_) {
    const uint64_t missing_bytes = left_of(card.least_bytes(), card.room_bytes(false));
    if (missing_bytes == 0) continue;
    throw VramShortage(fmt::format("other programs have left too little of {}'s memory for the model and its context "
                                   "of {} tokens; close some, and try again",
                                   card.device().info().name, model_.load_plan->max_context),
                       0);
  }
}

void VramKeeper::load() {
  if (is_loaded_) return;
  try {
    require_room();
    for (Card& card : cards_) card.reload(fitting_bytes(card));
    runner_.check_files();
  } catch (...) {
    ignoring_failure([&] { unload(); });
    throw;
  }
  is_loaded_ = true;
  is_pinning_ = true;
}

void VramKeeper::pin_some() {
  constexpr double slice_seconds = 0.05;  // which a reply's next token waits
  if (!is_pinning_) return;
  for (const auto& stage : runner_.stages()) stage->sequences().queue().drain();
  for (const Stopwatch watch; is_pinning_ && watch.seconds() < slice_seconds;)
    is_pinning_ = std::ranges::any_of(gpus_, &backend::Device::resume_pinning);
}

void VramKeeper::watch() {
  if (!is_watching() || since_look_.seconds() < std::chrono::duration<double>(watch_interval).count()) return;
  since_look_.lap();
  // A device that fails tells the next request why.
  for (auto& entry : policies_) ignoring_failure([&] { watch(cards_[entry.first], entry.second); });
}

void VramKeeper::watch(Card& card, memory::YieldPolicy& policy) {
  const uint64_t before = card.held_bytes();
  const int64_t change = policy.advise(age_.seconds(), card.room_bytes(true) - before, reserve_bytes(card),
                                       left_of(card.most_bytes(asked_reserve_bytes_), before));
  if (change == 0 && before >= card.least_bytes()) return;
  card.resize(static_cast<uint64_t>(std::max<int64_t>(static_cast<int64_t>(before) + change, 0)), vacate_);
  const uint64_t after = card.held_bytes();
  if (!notice_ || after == before) return;
  notice_(after < before ? fmt::format("gave {} MiB of VRAM to other programs", (before - after) / mib)
                         : fmt::format("took {} MiB of VRAM back", (after - before) / mib));
}

}  // namespace strata::engine
