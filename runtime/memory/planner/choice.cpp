#include "runtime/memory/planner/choice.hpp"

#include <fmt/core.h>

#include "runtime/memory/planner/room.hpp"

namespace strata::memory {
namespace {

// Contexts are multiples of this, so that a few MiB more or less of free memory seldom change them.
constexpr uint32_t context_granule = 1024;

std::optional<ModelPlan> plan_if_it_fits(const PlanMaker& make, uint32_t context, bool with_draft_head) {
  try {
    return make(context, with_draft_head);
  } catch (const PlanError&) {
    return std::nullopt;
  }
}

// A coding agent's turn on a typical desktop: a file that it read, and the reply to it.
double turn_seconds(const ModelPlan& plan) {
  constexpr uint32_t prompt_tokens = 4096;
  constexpr double reply_tokens = 256;
  std::vector<Speeds> speeds;
  speeds.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) speeds.push_back(typical_speeds(stage.memory));
  return forecast_prefill_seconds(plan, speeds, std::min(prompt_tokens, plan.max_context())) +
         reply_tokens / forecast_decode(plan, speeds).tokens_per_second();
}

// Decoding stops drafting by itself where that does not pay, so a head costs only the memory that it takes. It gets
// the close calls.
bool head_pays(const ModelPlan& with_head, const ModelPlan& without) {
  return turn_seconds(with_head) <= 1.02 * turn_seconds(without);
}

// Tables and workspaces grow a little with the context, which no one could notice.
bool is_as_fast_when_short(const Stage& longer, const Stage& usual) {
  constexpr uint64_t negligible_part = 200;
  const MemoryPlan& now = longer.memory;
  const MemoryPlan& before = usual.memory;
  const uint64_t cache_bytes = cache_bytes_at(before, short_context);
  const uint64_t ssd_bytes = ssd_bytes_at(before, short_context);
  const uint32_t prompt_rows = std::min(before.max_context, Settings().chunk_rows);
  return longer.layers.count == usual.layers.count && now.placement == before.placement &&
         now.reads_files == before.reads_files &&
         now.next_chunk_rows(0, prompt_rows) >= before.next_chunk_rows(0, prompt_rows) &&
         cache_bytes_at(now, short_context) >= cache_bytes - cache_bytes / negligible_part &&
         ssd_bytes_at(now, short_context) <= ssd_bytes + ssd_bytes / negligible_part;
}

// Experts that are used in place need the page cache.
uint64_t wanted_ram_bytes(const ModelPlan& plan) {
  uint64_t bytes = 0;
  for (const Stage& stage : plan.stages) {
    bytes +=
        stage.memory.host_bytes() + (stage.memory.placement == Placement::in_place ? stage.memory.expert_bytes : 0);
  }
  return bytes;
}

bool costs_nothing_when_short(const ModelPlan& longer, const ModelPlan& usual, const Settings& settings) {
  const uint64_t available_bytes = usual.stages.front().memory.host_available_bytes;
  const uint64_t usual_bytes = wanted_ram_bytes(usual);
  const uint64_t allowed_bytes = std::max(available_bytes - ram_headroom_bytes(settings, available_bytes),
                                          std::min(usual_bytes + usual_bytes / 200, available_bytes));
  return wanted_ram_bytes(longer) <= std::max(allowed_bytes, usual_bytes) &&
         std::equal(longer.stages.begin(), longer.stages.end(), usual.stages.begin(), is_as_fast_when_short);
}

// Lengthens the context of `plan` towards `limit`, as far as `is_good` holds.
ModelPlan lengthened(ModelPlan plan, uint32_t limit, const PlanMaker& make,
                     const std::function<bool(const ModelPlan&)>& is_good) {
  for (uint32_t context = limit, too_long = limit; context > plan.max_context();) {
    std::optional<ModelPlan> longer = plan_if_it_fits(make, context, plan.has_draft_head());
    if (longer && is_good(*longer)) {
      plan = std::move(*longer);
    } else {
      too_long = context;
    }
    context = (plan.max_context() + too_long) / 2 / context_granule * context_granule;
  }
  return plan;
}

}  // namespace

ModelPlan choose_plan(const Wishes& wishes, const Settings& settings, const PlanMaker& make) {
  const uint32_t context = wishes.max_context.value_or(std::min(wishes.trained_context, least_wanted_context));
  std::optional<ModelPlan> chosen;
  std::string head_warning;
  if (wishes.draft_head != HeadWish::none) {
    chosen = plan_if_it_fits(make, context, true);
    if (!chosen) head_warning = fmt::format("it does not fit beside a context of {} tokens", context);
  }
  if (!chosen || wishes.draft_head == HeadWish::if_it_pays) {
    std::optional<ModelPlan> without_head = plan_if_it_fits(make, context, false);
    if (chosen && without_head && !head_pays(*chosen, *without_head)) {
      head_warning = "its memory gains more speed as expert cache; name it with --mtp to load it anyway";
      chosen.reset();
    }
    if (!chosen) chosen = std::move(without_head);
  }

  ModelPlan plan = chosen ? *chosen : make(wishes.max_context.value_or(std::min(context, context_granule)), false);
  if (!chosen) {
    plan = lengthened(std::move(plan), context, make, [](const ModelPlan&) { return true; });
  } else if (!wishes.max_context) {
    plan = lengthened(std::move(plan), wishes.trained_context, make,
                      [&](const ModelPlan& longer) { return costs_nothing_when_short(longer, *chosen, settings); });
  }
  if (!head_warning.empty()) {
    plan.stages.back().memory.warnings.push_back("the draft head is left out, because " + head_warning);
  }
  return plan;
}

}  // namespace strata::memory
