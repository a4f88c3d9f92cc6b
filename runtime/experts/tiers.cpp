#include "runtime/experts/tiers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "runtime/experts/dispatch/decode_driver.hpp"
#include "runtime/experts/dispatch/prefill_driver.hpp"
#include "runtime/experts/loader.hpp"
#include "runtime/experts/vram/resize.hpp"
#include "runtime/platform/cleanup.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::experts {
namespace {

// The tables hold the mailbox's ticket and then, for experts that never move, every layer's places.
uint32_t* ticket_address(const backend::Buffer& tables) { return tables.as<uint32_t>(); }

strata_expert_place* static_places(const backend::Buffer& tables) {
  return reinterpret_cast<strata_expert_place*>(tables.data() + memory::arena_alignment);
}

void write_static_places(const backend::Buffer& tables, DeviceTier& vram, uint32_t experts) {
  std::vector<strata_expert_place> places(experts);
  if (places.empty()) return;
  for (ExpertId expert = 0; expert < places.size(); ++expert) places[expert] = vram.place(expert);
  vram.uploads().copy(static_places(tables), places.data(), places.size() * sizeof places[0]);
  vram.uploads().synchronize();
}

bool can_use_mailbox(const backend::Device& device, const memory::MemoryPlan& plan, uint32_t* ticket,
                     const Settings& settings) {
  const bool required = settings.hand_off == HandOff::mailbox;
  if (!plan.helper_slots.empty()) {
    if (required) throw std::runtime_error("--helper-device needs --handoff segmented or auto");
    return false;
  }
  const bool offered = device.plugin().has_extension(STRATA_EXTENSION_MAILBOX);
  if (!required && (settings.prefers_segments(device, plan) || !offered)) return false;
  const std::string fault = offered ? test_mailbox(device, ticket, settings.deadline_ms / 8) : "the plugin has none";
  if (fault.empty()) return true;
  if (required) throw std::runtime_error("the mailbox cannot be used: " + fault);
  settings.notice("decoding waits for the device in every layer, which is slower, because its mailbox failed: " +
                  fault);
  return false;
}

// What only experts that move need. Without a `ticket` there is no mailbox.
struct Drivers {
  Drivers(const TierParts& parts, const memory::MemoryPlan& plan, uint32_t* ticket,
          const backend::Device& worker_device, const Settings& chosen)
      : exchange(parts.vram.device(), plan.experts, std::max(plan.largest_chunk_rows(), plan.step_rows), plan.host_rows,
                 plan.step_rows),
        worker(worker_device, plan, exchange, exchange.posted().data(), plan.host_rows, chosen.exact),
        mailbox(ticket != nullptr
                    ? std::make_unique<Mailbox>(parts.vram.device(), ticket,
                                                std::span(exchange.places(), plan.experts.experts_per_layer))
                    : nullptr),
        lookahead(plan.reads_files ? std::make_unique<Lookahead>(parts, exchange) : nullptr),
        decode(parts, exchange, worker, mailbox.get(), lookahead.get(), chosen),
        prefill(parts, exchange, worker, chosen.pcie_fraction) {}

  Exchange exchange;
  Worker worker;
  std::unique_ptr<Mailbox> mailbox;
  std::unique_ptr<Lookahead> lookahead;
  DecodeDriver decode;
  PrefillDriver prefill;
};

void require(bool condition, const char* broken_rule) {
  if (!condition) throw std::logic_error(broken_rule);
}

}  // namespace

struct Tiers::State {
  State(const backend::Device& device, std::optional<backend::Device> cpu, memory::MemoryPlan memory_plan,
        memory::Arena& rented, std::vector<LayerSource> layers, Settings chosen)
      : plan(std::move(memory_plan)),
        sources(std::move(layers)),
        settings(std::move(chosen)),
        worker(plan.placement == memory::Placement::tiered ? std::move(cpu) : std::nullopt),
        arena(rented),
        catalog(plan, sources),
        cache(plan, settings, [this](ExpertId expert) { return vram.bounces(expert); }),
        host(catalog, cache, counters),
        vram(device, arena, catalog, cache.directory, host, counters) {}

  TierParts parts() { return {catalog, cache, host, vram, counters}; }
  [[nodiscard]] bool copies_experts() const {
    return plan.placement != memory::Placement::in_place && !plan.classes.empty();
  }

  void open_drivers() {
    vram.connect(worker);
    tables = backend::Buffer(vram.device(), STRATA_MEMORY_DEVICE, plan.table_bytes);
    if (!worker) return;
    if (!has_mailbox) has_mailbox = can_use_mailbox(vram.device(), plan, ticket_address(tables), settings);
    drivers.emplace(parts(), plan, *has_mailbox ? ticket_address(tables) : nullptr, *worker, settings);
  }

  void finish_loading() {
    if (drivers) {
      drivers->decode.finish_loading();
    } else {
      write_static_places(tables, vram, plan.experts.total_experts());
    }
    transact(nullptr, [] {});
    publish_occupancy(true);
  }

  // Runs a change to the tiers, after which their books are true whether or not it throws.
  template <class Change>
  void transact(backend::Queue* queue, const Change& change) {
    try {
      change();
      cache.directory.confirm();
    } catch (...) {
      if (queue != nullptr) ignoring_failure([&] { queue->synchronize(); });
      vram.recover();
      host.recover();
      cache.directory.roll_back();
      throw;
    }
    const std::lock_guard lock(mutex);
    published = counters;
  }

  void fit_cache(memory::ByteRange spare) {
    const memory::SlotRange range = plan.slots_within(spare);
    const memory::SlotRange before = cache.directory.range();
    if (range.begin == before.begin && range.end == before.end) return publish_occupancy(false);
    require(worker || range.begin == range.end || before.begin == before.end,
            "The KV cache or a loan reaches experts that cannot move");
    if (drivers) drivers->decode.invalidate_survey();
    transact(nullptr, [&] { resize_cache(parts(), range); });
    publish_occupancy(true);
  }

  [[nodiscard]] std::vector<Tier> map() const {
    std::vector<Tier> tiers(plan.experts.total_experts());
    for (ExpertId expert = 0; expert < tiers.size(); ++expert) tiers[expert] = cache.directory.fastest_tier(expert);
    return tiers;
  }

  void publish_occupancy(bool needs_map) {
    constexpr double map_interval_seconds = 0.2;  // it is too large to make for every decode step
    const std::lock_guard lock(mutex);
    occupancy.arena_bytes = arena.held_bytes();
    occupancy.kv_bytes = arena.kv_bytes();
    occupancy.loan_bytes = arena.loan_bytes();
    occupancy.cache_bytes = plan.bytes_of(cache.directory.range());
    occupancy.experts_per_layer = plan.experts.experts_per_layer;
    if (!needs_map && map_age.seconds() < map_interval_seconds) return;
    occupancy.map = map();
    map_age = {};
  }

  void check_pass(const backend::Executable& program, bool cuts, LayerRange layers) const {
    require(uint64_t{layers.first} + layers.count <= plan.experts.layers.size(), "no such expert layers");
    require(program.segment_count() == (cuts ? post_segment(layers.count) : 0) + 1,
            "a program lacks its wiring's cuts");
  }

  const memory::MemoryPlan plan;
  const std::vector<LayerSource> sources;
  const Settings settings;
  const std::optional<backend::Device> worker;  // only if experts move
  memory::Arena& arena;
  const Catalog catalog;
  Counters counters;
  ExpertCache cache;
  backend::Buffer tables;
  HostTier host;
  DeviceTier vram;                  // after the memory, so that its copies finish first
  std::optional<bool> has_mailbox;  // tested once
  std::optional<Drivers> drivers;

  mutable std::mutex mutex;
  Counters published;
  Occupancy occupancy;
  Stopwatch map_age;
};

Wiring wiring_for_sizing(Pass pass) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): sizing only asks whether an address is null.
  void* const unused = reinterpret_cast<void*>(memory::arena_alignment);
  return {.cuts = true,
          .host_choices = static_cast<int32_t*>(unused),
          .host_x = static_cast<float*>(unused),
          .host_results = static_cast<float*>(unused),
          .first_places = static_cast<strata_expert_place*>(unused),
          .first_host_logits = pass == Pass::step ? static_cast<float*>(unused) : nullptr,
          .first_host_guesses = pass == Pass::step ? static_cast<float*>(unused) : nullptr};
}

Tiers::Tiers(const backend::Device& device, const std::optional<backend::Device>& worker, memory::MemoryPlan plan,
             memory::Arena& arena, const std::vector<LayerSource>& sources, const Settings& settings)
    : state_(std::make_unique<State>(device, worker, std::move(plan), arena, sources, settings)) {
  State& state = *state_;
  if (state.plan.placement == memory::Placement::tiered && !worker) {
    throw std::runtime_error(
        "the experts do not all fit on the device, and the CPU plugin that computes the others was not found; put "
        "it beside the other plugins");
  }
  state.open_drivers();
  arena.set_tenant([&state](memory::ByteRange spare) { state.fit_cache(spare); });
}

void Tiers::load() {
  if (state_->copies_experts()) load_experts(state_->parts(), state_->arena, state_->settings);
  state_->finish_loading();
}

void Tiers::leave_device() {
  state_->arena.release();
  state_->drivers.reset();
  state_->vram.disconnect();
  state_->tables = {};
  state_->publish_occupancy(true);
}

void Tiers::return_to_device(const memory::ArenaPlan& arena_plan) {
  state_->open_drivers();
  state_->arena.follow(arena_plan);
  if (state_->copies_experts()) state_->transact(nullptr, [&] { refill_cache(state_->parts()); });
  state_->finish_loading();
}

Tiers::~Tiers() {
  state_->arena.set_tenant({});
  if (state_->counters.steps == 0) return;
  ignoring_failure([&] { state_->settings.save_ranking(plan().experts, ranking()); });
}

const memory::MemoryPlan& Tiers::plan() const { return state_->plan; }

bool Tiers::uses_mailbox() const { return state_->drivers && state_->drivers->mailbox; }

std::optional<backend::Device> Tiers::worker() const { return state_->worker; }

Wiring Tiers::wiring(Pass pass, uint32_t rows) const {
  const std::optional<Drivers>& drivers = state_->drivers;
  if (!drivers) {  // a chunk is cut only so that it can be interrupted
    return {.cuts = pass == Pass::chunk,
            .first_places = static_places(state_->tables),
            .places_stride = plan().experts.experts_per_layer};
  }
  Wiring wiring{.cuts = true, .host_choices = drivers->exchange.choices(), .first_places = drivers->exchange.places()};
  if (pass == Pass::step || drivers->prefill.shares_with_cpu(rows)) {
    wiring.host_x = drivers->exchange.x();
    wiring.host_results = drivers->exchange.results();
  }
  if (pass == Pass::step) {
    wiring.first_host_logits = drivers->exchange.router_logits(0).data();
    if (drivers->decode.uses_guesses()) wiring.first_host_guesses = drivers->exchange.guess_logits(0).data();
    wiring.host_logits_stride = drivers->exchange.router_logits(0).size();
  }
  if (pass == Pass::step && drivers->mailbox) {
    wiring.cuts = false;
    wiring.mailbox = drivers->mailbox->flags();
    wiring.first_ticket = drivers->mailbox->first_ticket();
    wiring.mailbox_deadline_ms = kernel_deadline_ms(state_->vram.device(), state_->settings.deadline_ms);
  }
  return wiring;
}

void Tiers::run_step(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers) {
  std::optional<Drivers>& drivers = state_->drivers;
  state_->check_pass(program, drivers && !drivers->mailbox, layers);
  if (!drivers || layers.count == 0) {
    queue.launch(program);
    queue.synchronize();
    return;
  }
  require(rows > 0 && rows <= plan().step_rows, "a decode step has more rows than planned");
  state_->transact(&queue, [&] { drivers->decode.run(queue, program, rows, layers); });
}

void Tiers::run_chunk(backend::Queue& queue, const backend::Executable& program, uint32_t rows, LayerRange layers,
                      std::span<std::byte> ring, const LayerHook& between_layers) {
  std::optional<Drivers>& drivers = state_->drivers;
  if (!drivers) return run_segments(queue, program, layers.count > 0 ? post_segment(1) : 1, between_layers);
  state_->check_pass(program, true, layers);
  require(rows > 0 && rows <= plan().largest_chunk_rows() && !ring.empty(), "a chunk runs without its loan");
  drivers->decode.invalidate_survey();
  state_->transact(&queue, [&] { drivers->prefill.run(queue, program, rows, layers, ring, between_layers); });
}

Counters Tiers::counters() const {
  const std::lock_guard lock(state_->mutex);
  return state_->published;
}

Occupancy Tiers::occupancy() const {
  const std::lock_guard lock(state_->mutex);
  return state_->occupancy;
}

std::vector<Tier> Tiers::map() const { return state_->map(); }

std::vector<ExpertId> Tiers::ranking() const { return state_->cache.heat.ranking(); }

}  // namespace strata::experts
