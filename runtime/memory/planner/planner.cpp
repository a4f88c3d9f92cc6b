// make_plan: first the device's room, then the chunk at each context, then the cache, then RAM.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <strata/formats.hpp>
#include <utility>

#include "runtime/memory/planner/room.hpp"
#include "runtime/memory/planner/slots.hpp"

namespace strata::memory {
namespace {

constexpr uint32_t smallest_chunk_rows = 128;
// Past this, few experts have so few rows that the CPU repays the time for sending it all of them.
constexpr uint32_t most_host_rows = 4096;
constexpr uint32_t most_stage_slots = 32;

uint64_t mib_up(uint64_t bytes) { return (bytes + mib - 1) / mib; }

Settings with_chunk_rows(Settings settings, uint32_t rows) {
  settings.chunk_rows = rows;
  return settings;
}

class Planner {
 public:
  Planner(const ModelNeeds& model, const Machine& machine, const Settings& settings, bool reads_files)
      : model_(model), machine_(machine), settings_(settings) {
    plan_.experts = model.experts;
    plan_.reads_files = reads_files;
    classify_experts(plan_);
    size_kv();
    size_device();
    choose_placement();
    choose_segments();
    choose_steps();
    extend_kv();
    size_arena();
    size_ram();
  }

  // For the arena alone, with less room than `first` has.
  Planner(const ModelNeeds& model, const Machine& machine, const Settings& settings, const MemoryPlan& first)
      : model_(model), machine_(machine), settings_(settings), plan_(first) {}

  [[nodiscard]] uint64_t least_arena_bytes() const {
    if (plan_.placement != Placement::tiered || plan_.shares_host_memory) return plan_.arena_bytes;
    return std::min(plan_.arena_bytes, bytes_at(settings_.max_context, last_chunk_rows()));
  }

  ArenaPlan shrink_arena(uint64_t arena_bytes) {
    room_bytes_ = plan_.arena_bytes = arena_bytes;
    plan_.max_loan_bytes = 0;
    plan_.steps.clear();
    plan_.shared_steps.clear();
    size_kv();
    choose_steps();
    extend_kv();
    note_cache_of_steps();
    return plan_;
  }

  // A plan that has to read the files is made again, with slots that suit such reads.
  [[nodiscard]] bool needs_file_reads() const { return needs_file_reads_; }
  [[nodiscard]] MemoryPlan take() { return std::move(plan_); }

 private:
  void size_kv() {
    plan_.max_context = settings_.max_context;
    plan_.page_bytes = model_.page_bytes;
    plan_.page_tokens = model_.page_tokens;
    plan_.kv_grows = settings_.kv_grow;
    plan_.max_kv_pages = UINT32_MAX;
    const uint32_t all_pages = plan_.kv_pages(settings_.max_context);
    const uint32_t resident_tokens = settings_.kv_resident_tokens;
    plan_.max_kv_pages = resident_tokens == 0 ? all_pages : std::min(all_pages, plan_.kv_pages(resident_tokens));
    plan_.host_kv_pages = all_pages - plan_.max_kv_pages;
  }

  void size_device() {
    plan_.dense_bytes = model_.dense_bytes;
    plan_.fixed_bytes = model_.fixed_bytes;
    plan_.step_rows = model_.step_rows;
    plan_.table_bytes = arena_alignment + uint64_t{plan_.experts.total_experts()} * sizeof(strata_expert_place);
    plan_.host_available_bytes = machine_.host_available_bytes;
    plan_.host_other_bytes = model_.host_bytes + plan_.host_kv_pages * plan_.page_bytes;
    uint64_t free_bytes = left_of(machine_.host_available_bytes, plan_.host_other_bytes);
    if (machine_.device_is_host) {
      plan_.shares_host_memory = !settings_.device_cap_bytes && !settings_.expert_cache_slots;
    } else {
      plan_.overhead_bytes = machine_.overhead_bytes + machine_.future_overhead_bytes;
      // An eighth stays for the copies in RAM without which a cache cannot adapt.
      const uint64_t ram_bytes = left_of(free_bytes, ram_headroom_bytes(settings_, machine_.host_available_bytes));
      free_bytes = device_room_bytes(machine_, settings_);
      if (machine_.device_takes_ram) free_bytes = std::min(free_bytes, ram_bytes - ram_bytes / 8);
    }
    plan_.device_limit_bytes = std::min(free_bytes, settings_.device_cap_bytes.value_or(free_bytes));
    if (settings_.device_cap_bytes > free_bytes) {
      plan_.warnings.push_back(fmt::format("--device-memory-mib is {}, but the device has room for only {} MiB",
                                           *settings_.device_cap_bytes / mib, free_bytes / mib));
    }
    const uint64_t granule = machine_.device_is_host ? arena_alignment : device_page_bytes;
    const uint64_t allocation = left_of(plan_.device_limit_bytes, outside_arena_bytes()) / granule * granule;
    room_bytes_ = left_of(allocation, sdk::round_up(plan_.table_bytes, granule));
  }

  [[nodiscard]] bool device_is_in_ram() const { return machine_.device_is_host || machine_.device_takes_ram; }

  [[nodiscard]] uint64_t outside_arena_bytes() const {
    return plan_.overhead_bytes + plan_.dense_bytes + plan_.fixed_bytes;
  }

  void choose_placement() {
    plan_.placement = Placement::resident;  // so far without a ring
    if (plan_.classes.empty()) return;
    const uint64_t busy_bytes = bytes_at(settings_.max_context, top_chunk_rows());
    const uint64_t all_bytes = all_slots_bytes(plan_);
    const bool aligned = std::all_of(plan_.classes.begin(), plan_.classes.end(), [](const SizeClass& sizes) {
      return sizes.gate_bytes % 16 == 0 && sizes.up_bytes % 16 == 0 && sizes.down_bytes % 16 == 0;
    });
    const bool mapped = settings_.ram_rule == RamRule::mapped;
    if (mapped && !aligned) {
      throw PlanError("this model's expert matrices are not multiples of 16 bytes; leave out --mmap-experts");
    }
    if (plan_.shares_host_memory) {
      const bool fits = plan_.expert_bytes <= settings_.ram_budget_bytes.value_or(left_of(room_bytes_, busy_bytes));
      plan_.placement = aligned && (mapped || fits) ? Placement::in_place : Placement::tiered;
    } else if (wanted_cache_bytes() < all_bytes || all_bytes + busy_bytes > room_bytes_) {
      plan_.placement = Placement::tiered;
    }
    plan_.maps_experts = plan_.placement == Placement::in_place || (plan_.placement == Placement::tiered && mapped);
  }

  // Only a cache that takes all the room gains from segments. The driver rounds each one up to its pages, and what is
  // set aside for that must not cost the context.
  void choose_segments() {
    if (plan_.placement != Placement::tiered || plan_.shares_host_memory || settings_.expert_cache_slots) return;
    const uint64_t least_bytes =
        std::max({settings_.segment_bytes, 2 * plan_.largest_slot_bytes(), model_.adjacent_pages * plan_.page_bytes});
    const uint64_t segment_bytes = sdk::round_up(least_bytes, std::max(plan_.page_bytes, arena_alignment));
    const uint64_t rounding_bytes = machine_.device_is_host ? 0 : room_bytes_ / segment_bytes * device_page_bytes;
    if (bytes_at(settings_.max_context, last_chunk_rows()) + rounding_bytes > room_bytes_) return;
    plan_.segment_bytes = segment_bytes;
    plan_.overhead_bytes += rounding_bytes;
    room_bytes_ -= rounding_bytes;
  }

  [[nodiscard]] uint64_t wanted_cache_bytes() const {
    if (plan_.shares_host_memory) return 0;
    return std::min(all_slots_bytes(plan_),
                    settings_.expert_cache_slots.value_or(UINT32_MAX) * plan_.largest_slot_bytes());
  }

  [[nodiscard]] uint32_t top_chunk_rows() const { return std::min(settings_.chunk_rows, settings_.max_context); }
  [[nodiscard]] uint32_t bottom_chunk_rows() const { return std::min(top_chunk_rows(), smallest_chunk_rows); }
  [[nodiscard]] uint32_t last_chunk_rows() const {
    return settings_.chunk_rule == ChunkRule::fixed ? top_chunk_rows() : bottom_chunk_rows();
  }

  // Only a chunk that may shrink plans for it, so that it never costs a context.
  [[nodiscard]] uint64_t mirror_bytes(uint32_t context, uint32_t rows) const {
    if (rows < least_mirroring_rows || plan_.shares_host_memory || settings_.chunk_rule != ChunkRule::stepped) return 0;
    const uint64_t pages = (uint64_t{context} + plan_.page_tokens - 1) / plan_.page_tokens;
    const uint64_t in_ram = std::min<uint64_t>(left_of(pages, plan_.max_kv_pages), plan_.host_kv_pages);
    return in_ram == 0 ? 0 : plan_.page_bytes + in_ram * model_.layer_page_bytes;
  }

  [[nodiscard]] uint64_t loan_at(uint32_t context, uint32_t rows) const {
    const uint64_t chunk_bytes = model_.chunk_bytes(rows, std::clamp(context, rows, settings_.max_context));
    return std::max(model_.tower_bytes, plan_.loan_bytes(rows, chunk_bytes + mirror_bytes(context, rows)));
  }

  [[nodiscard]] uint32_t pages_at(uint32_t context) const {
    return settings_.kv_grow ? plan_.kv_pages(context) : plan_.max_kv_pages;
  }

  // What the KV cache and the loan take together when a chunk of `rows` ends at `context`.
  [[nodiscard]] uint64_t bytes_at(uint32_t context, uint32_t rows) const {
    return pages_at(context) * plan_.page_bytes + loan_at(context, rows);
  }

  // The largest context up to `limit`, in whole pages, at which `bytes(context)` fits; 0 if none does.
  template <class Bytes>
  [[nodiscard]] uint32_t largest_context(uint32_t limit, const Bytes& bytes) const {
    if (bytes(limit) <= room_bytes_) return limit;
    uint32_t fits = 0;
    uint32_t fails = (limit - 1) / plan_.page_tokens + 1;
    while (fails - fits > 1) {
      const uint32_t middle = fits + (fails - fits) / 2;
      (bytes(middle * plan_.page_tokens) <= room_bytes_ ? fits : fails) = middle;
    }
    return fits * plan_.page_tokens;
  }

  void choose_steps() {
    if (bytes_at(settings_.max_context, last_chunk_rows()) > room_bytes_) refuse(last_chunk_rows());
    uint32_t listed = 0;
    for (uint32_t rows = top_chunk_rows(); listed < settings_.max_context; rows = std::bit_floor(rows - 1)) {
      const uint32_t reach =
          largest_context(settings_.max_context, [&](uint32_t context) { return bytes_at(context, rows); });
      const bool may_shrink = settings_.chunk_rule == ChunkRule::stepped;
      if (reach <= listed || reach < rows || (reach < settings_.max_context && !may_shrink)) continue;
      // The powers of two on the way show how the cache shrinks.
      for (uint64_t context = std::max(4096U, std::bit_ceil(rows)); context < reach; context *= 2) {
        if (context > listed) plan_.steps.push_back({static_cast<uint32_t>(context), rows});
      }
      plan_.steps.push_back({reach, rows});
      plan_.max_loan_bytes = std::max(plan_.max_loan_bytes, loan_at(reach, rows));
      listed = reach;
    }
  }

  // Further sequences may have half of what one at the full context leaves, beside a loan that the settings allow.
  void extend_kv() {
    if (!settings_.kv_grow || settings_.kv_resident_tokens != 0 || plan_.page_bytes == 0) return;
    const uint32_t last_rows = plan_.steps.back().prompt_chunk;
    const uint32_t least_rows = settings_.chunk_rule == ChunkRule::stepped ? bottom_chunk_rows() : last_rows;
    const uint64_t left_bytes = room_bytes_ - plan_.max_kv_pages * plan_.page_bytes;
    uint64_t extra_bytes = std::min(left_bytes / 2, left_of(left_bytes, loan_at(settings_.max_context, least_rows)));
    if (plan_.placement != Placement::tiered && !plan_.classes.empty()) {
      extra_bytes = left_of(left_bytes, all_slots_bytes(plan_) + plan_.max_loan_bytes) / 2;
    } else if (plan_.placement == Placement::tiered && plan_.shares_host_memory) {
      extra_bytes /= 16;  // it is taken from the experts' RAM for good
    }
    const uint32_t own_pages = plan_.max_kv_pages;
    plan_.max_kv_pages = UINT32_MAX;
    plan_.max_kv_pages = static_cast<uint32_t>(std::clamp<uint64_t>(plan_.kv_pages(model_.shared_tokens), own_pages,
                                                                    own_pages + extra_bytes / plan_.page_bytes));
    if (plan_.max_kv_pages == own_pages) return;

    const uint32_t length = plan_.max_kv_pages * plan_.page_tokens;
    uint32_t listed = settings_.max_context;
    for (uint32_t rows = last_rows; listed < length; rows = std::bit_floor(rows - 1)) {
      const uint32_t reach = largest_context(length, [&](uint32_t context) { return bytes_at(context, rows); });
      if (reach > listed) plan_.shared_steps.push_back({listed = reach, rows});
    }
  }

  [[noreturn]] void refuse(uint32_t rows) const {
    const uint32_t context = settings_.max_context;
    const uint64_t kv_bytes = plan_.max_kv_pages * plan_.page_bytes;
    const uint64_t loan = loan_at(context, rows);
    const uint64_t needed = outside_arena_bytes() + sdk::round_up(kv_bytes + loan, device_page_bytes) +
                            sdk::round_up(plan_.table_bytes, device_page_bytes);
    const bool is_for_images = loan == model_.tower_bytes;
    std::string message = fmt::format(
        "a context of {} tokens needs {} MiB on the device (weights {}, fixed buffers and driver {}, KV cache {}, {} "
        "{}), but {} MiB are available. ",
        context, mib_up(needed), mib_up(plan_.dense_bytes), mib_up(plan_.fixed_bytes + plan_.overhead_bytes),
        mib_up(kv_bytes), is_for_images ? "an image" : fmt::format("a prefill chunk of {} tokens", rows), mib_up(loan),
        plan_.device_limit_bytes / mib);
    const uint32_t largest = largest_context(settings_.max_context, [&](uint32_t length) {
      return plan_.kv_pages(length) * plan_.page_bytes + loan_at(length, std::min(rows, length));
    });
    message += largest > 0 ? fmt::format("The largest that fits is --max-context {}. ", largest) : "No context fits. ";

    message += fmt::format("To reach {}, ", context);
    if (is_for_images) message += "lower --image-max-tokens, or ";
    if (bytes_at(context, bottom_chunk_rows()) <= room_bytes_) message += "use --prefill auto, or ";
    for (const KvAlternative& smaller : model_.smaller_kv) {
      if (plan_.max_kv_pages * smaller.page_bytes + loan <= room_bytes_) {
        message += fmt::format("use --kv {}, or ", smaller.name);
      }
    }
    const uint64_t pages = left_of(room_bytes_, loan) / std::max<uint64_t>(plan_.page_bytes, 1);
    const uint64_t spilled_bytes = left_of(plan_.max_kv_pages, pages) * plan_.page_bytes;
    if (!device_is_in_ram() && pages > 0 && ram_has_room_for(spilled_bytes)) {
      message += fmt::format("use --kv-resident {}, or ", pages * plan_.page_tokens);
    }
    throw PlanError(message + advice_to_get(needed));
  }

  // Beside the plan's other needs, a budget that the user has set, and the buffers that size_ram adds later.
  [[nodiscard]] uint64_t spare_ram_bytes() const {
    return left_of(advisable_ram_bytes(machine_.host_available_bytes),
                   plan_.host_other_bytes + settings_.ram_budget_bytes.value_or(0) + late_buffer_bytes());
  }
  [[nodiscard]] bool ram_has_room_for(uint64_t bytes) const { return bytes <= spare_ram_bytes(); }

  [[nodiscard]] uint64_t late_buffer_bytes() const {
    if (plan_.placement != Placement::tiered) return 0;
    return std::min(load_buffer_bytes, plan_.expert_bytes) + most_stage_slots * plan_.largest_slot_bytes() +
           hand_off_bytes(top_chunk_rows(), plan_.reads_files);
  }

  [[nodiscard]] std::string advice_to_get(uint64_t device_bytes) const {
    const bool is_capped = settings_.device_cap_bytes == plan_.device_limit_bytes;
    if (is_capped && (!device_is_in_ram() || ram_has_room_for(device_bytes))) {
      return fmt::format("use --device-memory-mib {}", mib_up(device_bytes));
    }
    if (machine_.device_is_host) {
      return fmt::format("free {} MiB more of RAM", mib_up(left_of(device_bytes, spare_ram_bytes())));
    }
    return fmt::format("free {} MiB more {}", mib_up(left_of(device_bytes, plan_.device_limit_bytes)),
                       machine_.device_takes_ram ? "of RAM for the integrated GPU, or use --backend cpu"
                                                 : "on the device or lower --vram-reserve-mib");
  }

  void size_arena() {
    const uint64_t kv_bytes = plan_.max_kv_pages * plan_.page_bytes;
    const uint64_t wanted = wanted_cache_bytes();
    plan_.arena_bytes = std::min(room_bytes_, kv_bytes + wanted + plan_.max_loan_bytes);
    const uint64_t cache_bytes = std::min(wanted, plan_.arena_bytes - (settings_.kv_grow ? 0 : kv_bytes));
    if (settings_.expert_cache_slots && cache_bytes < wanted) {
      throw PlanError(fmt::format(
          "--expert-cache {} needs {} MiB, but the device has room for {} MiB; use at most {}, "
          "or auto",
          *settings_.expert_cache_slots, mib_up(wanted), cache_bytes / mib, cache_bytes / plan_.largest_slot_bytes()));
    }
    plan_.slots = lay_out_slots(plan_, std::min(kv_bytes, plan_.arena_bytes - cache_bytes), cache_bytes);
    for (const Slot& slot : plan_.slots) ++plan_.classes[slot.size_class].cache_slots;
    note_cache_of_steps();
    if (device_is_in_ram()) plan_.host_other_bytes += plan_.device_bytes();
  }

  void note_cache_of_steps() {
    for (ContextStep& step : plan_.steps)
      step.expert_cache_bytes = plan_.bytes_of(plan_.free_slots(pages_at(step.context), 0));
  }

  void size_ram() {
    plan_.host_other_bytes += std::min(load_buffer_bytes, plan_.bytes_of(plan_.free_slots(0, 0)));
    if (plan_.placement == Placement::tiered) {
      const uint32_t chunk_rows = plan_.largest_chunk_rows();
      plan_.host_rows = host_rows(chunk_rows, plan_.reads_files);
      // Few enough to stay in a desktop's L3 cache.
      if (!device_is_in_ram() && !plan_.maps_experts)
        plan_.bounce_slots = std::clamp(plan_.experts.experts_per_layer / 8, 2U, 8U);
      const uint64_t hand_off = hand_off_bytes(chunk_rows, plan_.reads_files);
      plan_.host_other_bytes += hand_off + plan_.bounce_slots * plan_.largest_slot_bytes();
      plan_.host_forgone_bytes = hand_off_bytes(chunk_rows, false) - hand_off;
      size_ram_copy();
    }
    if (plan_.placement == Placement::in_place && settings_.ram_rule != RamRule::mapped) {
      plan_.ram_levels.fill(plan_.expert_bytes);  // in the page cache
    }
  }

  [[nodiscard]] uint32_t host_rows(uint32_t chunk_rows, bool reads_files) const {
    uint32_t most = most_host_rows;
    if (reads_files) most = most_host_rows / 2;  // experts have the better use for the RAM
    if (device_is_in_ram()) most = most_host_rows / 4;
    return std::max(plan_.step_rows, plan_.shares_host_memory ? 0 : std::min(chunk_rows, most));
  }

  // The choices of the largest chunk, and the inputs, inner values and results of the CPU's share.
  [[nodiscard]] uint64_t hand_off_bytes(uint32_t chunk_rows, bool reads_files) const {
    const uint64_t choices = plan_.experts.experts_per_row;
    const uint64_t floats_per_row =
        (choices + 1) * plan_.experts.model_width + 2 * choices * plan_.experts.expert_width;
    return std::max(chunk_rows, plan_.step_rows) * choices * sizeof(int32_t) +
           host_rows(chunk_rows, reads_files) * floats_per_row * sizeof(float);
  }

  void size_ram_copy() {
    if (plan_.reads_files) plan_.stage_slots = most_stage_slots;
    const bool keep_all = settings_.ram_rule == RamRule::everything;
    if (plan_.maps_experts) {
      share_out_ram(plan_, 0, keep_all);
      plan_.ram_levels = {};
      return;
    }
    const uint64_t budget = ram_budget_bytes(settings_, machine_.host_available_bytes, plan_.host_bytes());
    needs_file_reads_ = !share_out_ram(plan_, budget, keep_all);
  }

  const ModelNeeds& model_;
  const Machine& machine_;
  const Settings& settings_;
  MemoryPlan plan_;
  uint64_t room_bytes_ = 0;  // the most that the arena can be
  bool needs_file_reads_ = false;
};

}  // namespace

MemoryPlan make_device_plan(const ModelNeeds& model, const Machine& machine, const Settings& settings) {
  if (settings.max_context == 0 || settings.chunk_rows == 0) {
    throw PlanError("--max-context and --prefill must be at least 1");
  }
  Planner packed(model, machine, settings, false);
  const bool reads_files = packed.needs_file_reads();
  MemoryPlan plan = reads_files ? Planner(model, machine, settings, true).take() : packed.take();
  if (!settings.may_double_chunk || plan.placement != Placement::tiered || plan.shares_host_memory ||
      plan.largest_chunk_rows() < settings.chunk_rows) {
    return plan;
  }

  // Every chunk streams the uncached experts once. A longer one borrows more slots, whose experts need room in RAM.
  ModelNeeds with_inputs = model;
  with_inputs.host_bytes += settings.chunk_rows * model.host_bytes_per_chunk_row;
  const Settings longer = with_chunk_rows(settings, 2 * settings.chunk_rows);
  Planner doubled(with_inputs, machine, longer, reads_files);
  if (doubled.needs_file_reads() && !reads_files) return plan;
  MemoryPlan candidate = doubled.take();
  return candidate.largest_chunk_rows() > settings.chunk_rows ? candidate : plan;
}

uint64_t least_arena_bytes(const ModelNeeds& model, const Settings& settings, const MemoryPlan& first) {
  return Planner(model, {}, settings, first).least_arena_bytes();
}

ArenaPlan shrink_arena(const ModelNeeds& model, const Settings& settings, const MemoryPlan& first,
                       uint64_t arena_bytes) {
  if (arena_bytes >= first.arena_bytes) return first;
  return Planner(model, {}, with_chunk_rows(settings, first.largest_chunk_rows()), first).shrink_arena(arena_bytes);
}

MemoryPlan make_plan(const ModelNeeds& model, const Machine& machine, const Settings& settings) {
  MemoryPlan plan = make_device_plan(model, machine, settings);
  for (std::string& warning : ram_warnings(std::array{&std::as_const(plan)}))
    plan.warnings.push_back(std::move(warning));
  return plan;
}

}  // namespace strata::memory
