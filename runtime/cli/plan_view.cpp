#include "runtime/cli/plan_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/chat/json.hpp"

namespace strata::cli {
namespace {

constexpr size_t plan_bar_columns = 64;

struct BarPart {
  char letter;
  std::string_view label;
  uint64_t bytes;
};

std::string size_text(uint64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  return bytes >= plan::gib ? fmt::format("{:.2f} GiB", amount / plan::gib)
                            : fmt::format("{:.1f} MiB", amount / plan::mib);
}

// A bar that is full at `whole_bytes`, or at the sum of its parts if that is more, with its legend.
std::string bar(std::string_view title, const std::vector<BarPart>& parts, uint64_t whole_bytes,
                std::string_view whole_label) {
  uint64_t used_bytes = 0;
  for (const BarPart& part : parts) used_bytes += part.bytes;
  const double bytes_per_column =
      static_cast<double>(std::max({whole_bytes, used_bytes, uint64_t{1}})) / plan_bar_columns;
  std::string cells;
  std::string legend;
  double drawn_bytes = 0;
  for (const BarPart& part : parts) {
    if (part.bytes == 0) continue;
    drawn_bytes += static_cast<double>(part.bytes);
    cells.resize(static_cast<size_t>(std::lround(drawn_bytes / bytes_per_column)), part.letter);
    legend += fmt::format("      {} {:>10}  {}\n", part.letter, size_text(part.bytes), part.label);
  }
  return fmt::format("{:4} [{:.<{}}] {} of {} {}\n{}\n", title, cells, plan_bar_columns, size_text(used_bytes),
                     size_text(whole_bytes), whole_label, legend);
}

uint64_t arena_kv_bytes(const plan::MemoryPlan& plan) { return plan.max_kv_pages * plan.page_bytes; }

// At the full context.
std::vector<BarPart> device_parts(const plan::MemoryPlan& plan) {
  const uint64_t cache_bytes = plan.steps.back().expert_cache_bytes;
  return {{'o', "the driver's overhead", plan.overhead_bytes},
          {'d', "dense weights", plan.dense_bytes},
          {'s', "states, tables and workspace", plan.fixed_bytes + plan.table_bytes},
          {'k', plan.kv_grows && cache_bytes > 0 ? "K/V, which holds experts until it is needed" : "K/V",
           arena_kv_bytes(plan)},
          {'e', "expert cache", cache_bytes},
          {'p', "for prompts alone", plan.arena_bytes - arena_kv_bytes(plan) - cache_bytes}};
}

std::string device_bar(const plan::MemoryPlan& plan) {
  if (plan.shares_host_memory) return "VRAM is not used: the model runs on the CPU.\n\n";
  return bar("VRAM", device_parts(plan), plan.device_limit_bytes, "allowed");
}

std::string host_bar(const plan::MemoryPlan& plan) {
  std::vector<BarPart> parts;
  uint64_t other_bytes = plan.host_other_bytes;
  if (plan.shares_host_memory) {
    parts = device_parts(plan);
    other_bytes -= plan.device_bytes();
  }
  parts.push_back({'b', "buffers, caches and checkpoints", other_bytes});
  parts.push_back({'r', "experts being read from the files", plan.stage_slots * plan.largest_slot_bytes()});
  parts.push_back({'e', "experts", plan.ram_expert_bytes});
  return bar("RAM", parts, plan.host_available_bytes, "free");
}

std::string file_bar(const plan::MemoryPlan& plan) {
  if (plan.expert_bytes == 0) return "SSD  is not used for experts: the model has none.\n\n";
  const std::string_view label = plan.maps_experts ? "experts used from the mapped files, which free RAM caches"
                                                   : "experts read when they are needed";
  const uint64_t bytes = plan.placement == plan::Placement::in_place ? plan.expert_bytes : plan.file_expert_bytes;
  return bar("SSD", {{'e', label, bytes}}, plan.expert_bytes, "of experts");
}

std::string step_table(const plan::MemoryPlan& plan) {
  constexpr std::string_view row = "{:>13}  {:>12}  {:>12}\n";
  std::string text = fmt::format(row, "Context up to", "Prompt chunk", "Expert cache");
  for (const plan::Step& step : plan.steps) {
    text += fmt::format(row, step.context, step.prompt_chunk, size_text(step.expert_cache_bytes));
  }
  return text;
}

std::string_view placement_name(plan::Placement placement) {
  if (placement == plan::Placement::in_place) return "in_place";
  return placement == plan::Placement::resident ? "resident" : "tiered";
}

}  // namespace

std::string plan_as_text(const plan::MemoryPlan& plan) {
  std::string text = fmt::format("Memory at the full context of {} tokens\n\n{}{}{}{}", plan.max_context,
                                 device_bar(plan), host_bar(plan), file_bar(plan), step_table(plan));
  if (plan.lendable_slots > 0) text += fmt::format("\n{}.\n", ram_coverage(plan));
  return text;
}

std::string ram_coverage(const plan::MemoryPlan& plan) {
  std::string held = fmt::format("RAM holds {} of experts, and {} start on the SSD", size_text(plan.ram_expert_bytes),
                                 size_text(plan.file_expert_bytes));
  if (plan.lendable_slots == 0) return held;
  return fmt::format("{}; it covers {} of the {} cache slots that prompts borrow", held, plan.lendable_slots_in_ram,
                     plan.lendable_slots);
}

std::string plan_as_json(const plan::MemoryPlan& plan) {
  Json document{{"max_context", plan.max_context}, {"placement", placement_name(plan.placement)}};
  const std::initializer_list<std::pair<const char*, uint64_t>> sizes{
      {"device_limit_bytes", plan.device_limit_bytes},
      {"device_bytes", plan.device_bytes()},
      {"overhead_bytes", plan.overhead_bytes},
      {"dense_bytes", plan.dense_bytes},
      {"fixed_bytes", plan.fixed_bytes + plan.table_bytes},
      {"arena_bytes", plan.arena_bytes},
      {"device_kv_bytes", arena_kv_bytes(plan)},
      {"max_loan_bytes", plan.max_loan_bytes},
      {"host_available_bytes", plan.host_available_bytes},
      {"host_bytes", plan.host_bytes()},
      {"host_kv_bytes", plan.host_kv_pages * plan.page_bytes},
      {"expert_bytes", plan.expert_bytes},
      {"ram_expert_bytes", plan.ram_expert_bytes},
      {"file_expert_bytes", plan.file_expert_bytes},
      {"cache_slots", plan.slots.size()},
      {"lendable_slots", plan.lendable_slots},
      {"lendable_slots_in_ram", plan.lendable_slots_in_ram}};
  for (const auto& [name, size] : sizes) document[name] = size;
  for (const plan::Step& step : plan.steps) {
    document["steps"].push_back({{"context", step.context},
                                 {"prompt_chunk", step.prompt_chunk},
                                 {"expert_cache_bytes", step.expert_cache_bytes}});
  }
  document["warnings"] = plan.warnings;
  return to_text(document) + "\n";
}

}  // namespace strata::cli
