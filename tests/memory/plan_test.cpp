#include <map>
#include <random>

#include "runtime/memory/planner/room.hpp"
#include "runtime/memory/planner/stages.hpp"
#include "tests/memory/large_model.hpp"
#include "tests/support/catch.hpp"

namespace strata::memory {
namespace {

std::string refusal(const ModelNeeds& model, const Machine& machine, const Settings& settings) {
  try {
    make_plan(model, machine, settings);
  } catch (const PlanError& error) {
    return error.what();
  }
  return {};
}

// The number after `flag` in a message, or 0.
double advised(const std::string& message, const std::string& flag) {
  const size_t at = message.rfind(flag + " ");
  return at == std::string::npos ? 0 : std::stod(message.substr(at + flag.size()));
}

struct World {
  ModelNeeds model;
  Machine machine;
  Settings settings;
};

World random_world(uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  World world{large_model(below(2) == 0), card(1000 + below(12000), 4 + below(28)), {}};
  world.model.experts.layers.resize(below(13));
  world.model.experts.experts_per_layer = 16 << below(5);
  world.model.dense_bytes = below(4000) * mib;
  world.machine.device_is_host = below(4) == 0;
  Settings& settings = world.settings;
  settings.max_context = 1 + below(1 << (4 + below(16)));
  if (below(2) == 0) settings.device_cap_bytes = (1000 + below(8000)) * mib;
  if (below(5) == 0) settings.expert_cache_slots = below(1000);
  settings.chunk_rule = static_cast<ChunkRule>(below(5) % 3);
  if (below(2) == 0) settings.chunk_rows = 1 + below(16384);
  settings.kv_grow = below(4) != 0;
  if (below(5) == 0) settings.kv_resident_tokens = 1 + below(50000);
  settings.ram_rule = static_cast<RamRule>(below(5) % 3);
  if (below(2) == 0) settings.ram_budget_bytes = below(4000) * mib;
  settings.may_double_chunk = seed % 3 == 0 && settings.chunk_rule != ChunkRule::fixed;
  if (below(2) == 0) world.model.shared_tokens = settings.max_context * (1 + below(4));
  return world;
}

StageNeeds needs_of_layers(const ModelNeeds& whole) {
  return [whole](size_t /*stage*/, StageLayers layers) {
    ModelNeeds part = whole;
    const auto first = whole.experts.layers.begin() + layers.first;
    part.experts.layers.assign(first, first + layers.count);
    part.dense_bytes = whole.dense_bytes * layers.count / whole.experts.layers.size();
    part.page_bytes = whole.page_bytes / 48 * layers.count;
    return part;
  };
}

template <class Field>
uint64_t total(const std::vector<Stage>& stages, Field field) {
  uint64_t sum = 0;
  for (const Stage& stage : stages) sum += std::invoke(field, stage.memory);
  return sum;
}

bool slots_are_disjoint_and_inside(const MemoryPlan& plan) {
  uint64_t end = 0;
  for (const Slot& slot : plan.slots) {
    if (slot.offset < end || slot.offset % 256 != 0) return false;
    end = slot.offset + plan.classes[slot.size_class].slot_bytes;
  }
  return end <= plan.arena_bytes;
}

// Whether the KV cache and a loan fit beside each other and the slots that they leave, and those they take have a place
// to go.
bool moment_is_safe(const MemoryPlan& plan, uint32_t length, uint64_t loan) {
  const uint64_t kv_bytes = plan.kv_pages(length) * plan.page_bytes;
  const SlotRange range = plan.free_slots(plan.kv_pages(length), loan);
  if (kv_bytes + loan > plan.arena_bytes) return false;
  if (range.begin < range.end && (plan.slots[range.begin].offset < kv_bytes ||
                                  plan.slots[range.begin].offset + plan.bytes_of(range) + loan > plan.arena_bytes)) {
    return false;
  }
  if (plan.reads_files || plan.maps_experts) return true;
  std::vector<uint32_t> places;
  for (const SizeClass& sizes : plan.classes) places.push_back(sizes.ram_slots);
  for (uint32_t slot = range.begin; slot < range.end; ++slot) ++places[plan.slots[slot].size_class];
  return std::equal(places.begin(), places.end(), plan.classes.begin(),
                    [](uint32_t count, const SizeClass& sizes) { return count >= sizes.experts; });
}

bool context_is_reached(const ModelNeeds& model, const MemoryPlan& plan, uint32_t seed) {
  std::mt19937 random(seed);
  const uint32_t all_tokens = (plan.max_kv_pages + plan.host_kv_pages) * plan.page_tokens;
  const uint32_t end = std::max(plan.max_context, plan.shared_steps.empty() ? 0 : all_tokens);
  for (uint32_t length = 0; length < end;) {
    const uint32_t wanted = std::min<uint32_t>(end - length, 1 + random() % (1 << random() % 20));
    const uint32_t rows = plan.next_chunk_rows(length, wanted);
    length += rows;
    if (rows == 0 || rows > wanted ||
        !moment_is_safe(plan, length,
                        plan.loan_bytes(rows, model.chunk_bytes(rows, std::min(length, plan.max_context))))) {
      return false;
    }
  }
  return true;
}

}  // namespace

TEST_CASE("on any machine no budget is exceeded, no region overlaps, and an accepted context is reached") {
  std::array<int, 3> placements{};
  int advice_followed = 0;
  for (uint32_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    World world = random_world(seed);
    const std::string message = refusal(world.model, world.machine, world.settings);
    CAPTURE(message);
    if (!message.empty()) {
      world.settings.expert_cache_slots.reset();
      world.settings.max_context = static_cast<uint32_t>(advised(message, "--max-context"));
      if (world.settings.max_context == 0 || world.machine.device_is_host) continue;
      ++advice_followed;
    }
    const auto& [model, machine, settings] = world;
    const MemoryPlan plan = make_plan(model, machine, settings);
    ++placements[static_cast<size_t>(plan.placement)];

    REQUIRE(plan.device_bytes() <= settings.device_cap_bytes.value_or(UINT64_MAX));
    if (!machine.device_is_host) {
      REQUIRE(plan.device_bytes() + 700 * mib <= machine.device_free_bytes + machine.overhead_bytes);
    }
    REQUIRE(plan.ram_expert_bytes <= settings.ram_budget_bytes.value_or(machine.host_available_bytes));
    REQUIRE((plan.host_bytes() <= machine.host_available_bytes || !plan.warnings.empty()));
    REQUIRE(slots_are_disjoint_and_inside(plan));
    REQUIRE(plan.steps.back().context == settings.max_context);
    REQUIRE(std::is_sorted(plan.steps.begin(), plan.steps.end(),
                           [](const ContextStep& a, const ContextStep& b) { return a.prompt_chunk > b.prompt_chunk; }));
    REQUIRE(context_is_reached(model, plan, seed));
  }
  CHECK(*std::min_element(placements.begin(), placements.end()) > 10);
  CHECK(advice_followed > 10);
}

TEST_CASE("the chunk doubles only where experts stream, and never sends one to the files") {
  const ModelNeeds model = large_model();
  Settings settings{.max_context = 40960, .device_cap_bytes = 14336 * mib, .may_double_chunk = true};
  const MemoryPlan doubled = make_plan(model, card(80000), settings);
  CHECK(doubled.largest_chunk_rows() == 16384);
  CHECK(shrink_arena(model, settings, doubled, doubled.arena_bytes - mib).largest_chunk_rows() == 16384);

  settings.ram_budget_bytes = doubled.ram_levels[ram_level_without_reads] - gib;
  const MemoryPlan tight = make_plan(model, card(80000), settings);
  CHECK(tight.largest_chunk_rows() == 8192);
  CHECK_FALSE(tight.reads_files);
  CHECK(shrink_arena(model, settings, tight, tight.arena_bytes - mib).largest_chunk_rows() == 8192);

  settings.device_cap_bytes.reset();
  CHECK(make_plan(model, card(80000), settings).largest_chunk_rows() == 8192);
}

TEST_CASE("the CPU shares longer chunks only where its buffers take no RAM from experts") {
  CHECK(make_plan(large_model(), card(12000, 64), {}).host_rows == 4096);
  CHECK(make_plan(large_model(), card(12000, 24), {}).host_rows == 2048);
}

TEST_CASE("the loan steps down only when the KV cache needs the room") {
  const ModelNeeds model = large_model();
  Settings settings{.max_context = 262144, .device_cap_bytes = 12288 * mib};
  const MemoryPlan plan = make_plan(model, card(80000), settings);
  CHECK(plan.next_chunk_rows(0, 262144) == 8192);
  CHECK(plan.next_chunk_rows(250000, 12144) == 4096);
  const auto last_full = std::find_if(plan.steps.rbegin(), plan.steps.rend(),
                                      [](const ContextStep& step) { return step.prompt_chunk == 8192; });
  const uint32_t beyond = last_full->context + plan.page_tokens;
  CHECK(plan.kv_pages(beyond) * plan.page_bytes + plan.loan_bytes(8192, model.chunk_bytes(8192, beyond)) >
        plan.arena_bytes);

  SECTION("a short conversation has the cache that it has under a small limit") {
    settings.max_context = 40960;
    CHECK(make_plan(model, card(80000), settings).steps.front().expert_cache_bytes ==
          plan.steps.front().expert_cache_bytes);
  }
  SECTION("the cap is used up") { CHECK(plan.device_bytes() > 12286 * mib); }
  SECTION("auto:max-context never shrinks") {
    settings.chunk_rule = ChunkRule::never_shrink;
    CHECK(make_plan(model, card(80000), settings).largest_chunk_rows() == 4096);
  }
  SECTION("a fixed chunk that would have to shrink is refused") {
    settings.chunk_rule = ChunkRule::fixed;
    const std::string message = refusal(model, card(80000), settings);
    settings.max_context = static_cast<uint32_t>(advised(message, "--max-context"));
    CHECK(settings.max_context >= last_full->context);  // more, since it does without segments
    CHECK(make_plan(model, card(80000), settings).steps.back().prompt_chunk == 8192);
    settings.max_context += plan.page_tokens;
    CHECK_THROWS_AS(make_plan(model, card(80000), settings), PlanError);
    CHECK_THAT(message, ContainsSubstring("--prefill auto"));
  }
}

TEST_CASE("each remedy that a refusal names reaches the context") {
  ModelNeeds model = large_model();
  Settings settings{.max_context = 262144, .device_cap_bytes = 7500 * mib};
  const std::string message = refusal(model, card(80000), settings);
  CAPTURE(message);
  SECTION("more memory") {
    settings.device_cap_bytes = static_cast<uint64_t>(advised(message, "--device-memory-mib")) * mib;
  }
  SECTION("KV cache in RAM") { settings.kv_resident_tokens = static_cast<uint32_t>(advised(message, "--kv-resident")); }
  SECTION("a smaller format") {
    CHECK_THAT(message, ContainsSubstring("--kv q4_0"));
    model.page_bytes = model.smaller_kv[0].page_bytes;
  }
  CHECK(refusal(model, card(80000), settings).empty());
}

TEST_CASE("the reserve stays free on the card and is not taken out of a cap") {
  const auto limit_mib = [](uint64_t free_mib, std::optional<uint64_t> cap) {
    return make_plan(large_model(), card(free_mib), {.device_cap_bytes = cap}).device_limit_bytes / mib;
  };
  CHECK(limit_mib(11000, std::nullopt) == 11000 + 400 - 700);
  CHECK(limit_mib(80000, 12288 * mib) == 12288);
  CHECK(limit_mib(11000, 12288 * mib) == 11000 + 400 - 700);
}

TEST_CASE("a card that drives a display keeps a larger reserve, unless one is given") {
  Machine desktop = card(11000);
  desktop.drives_display = true;
  CHECK(make_plan(large_model(), desktop, {}).device_limit_bytes == (11000 + 400 - 1536) * mib);
  CHECK(make_plan(large_model(), desktop, {.device_reserve_bytes = 700 * mib}).device_limit_bytes == 10700 * mib);
}

TEST_CASE("an integrated GPU's memory and RAM are not both counted as free") {
  for (const uint64_t host_gib : {16, 32, 64}) {
    Machine integrated = card(host_gib * 1024, host_gib);
    integrated.device_takes_ram = true;
    const MemoryPlan plan = make_plan(large_model(), integrated, {});
    CHECK(plan.device_bytes() + plan.ram_expert_bytes < (host_gib - 4) * gib);
    CHECK(plan.host_bytes() <= (host_gib - 4) * gib);
    CHECK((plan.placement == Placement::resident || plan.ram_expert_bytes > gib));
  }
}

TEST_CASE("any stretch of the arena costs every size class the same share") {
  const MemoryPlan plan = make_plan(large_model(), card(12000), {});
  const SlotRange range = plan.free_slots(300, 3 * gib);
  std::vector<double> kept(plan.classes.size());
  for (uint32_t slot = range.begin; slot < range.end; ++slot) ++kept[plan.slots[slot].size_class];
  REQUIRE(kept.size() == 8);
  for (size_t i = 0; i < kept.size(); ++i) {
    CHECK(kept[i] == Approx(1.0 * (range.end - range.begin) * plan.classes[i].experts / (48 * 512)).margin(2));
  }
}

TEST_CASE("a RAM budget goes to the experts outside the cache, then to the lendable slots") {
  const ModelNeeds model = large_model(false);
  Settings settings{.max_context = 32768};
  const auto with_budget = [&](double budget_gib) {
    settings.ram_budget_bytes = static_cast<uint64_t>(budget_gib * static_cast<double>(gib));
    return make_plan(model, card(12000), settings);
  };
  const MemoryPlan small = with_budget(20);
  CHECK(small.file_expert_bytes > 4 * gib);
  CHECK(small.lendable_slots_in_ram == 0);
  REQUIRE(small.warnings.size() == 1);

  const double enough_gib = advised(small.warnings[0], "--resident-budget-gib");
  const MemoryPlan partly = with_budget(enough_gib - 2);
  CHECK(partly.file_expert_bytes == 0);
  CHECK(partly.lendable_slots_in_ram > 0);
  CHECK(partly.lendable_slots_in_ram < partly.lendable_slots);

  const MemoryPlan covered = with_budget(enough_gib);
  CHECK(covered.lendable_slots_in_ram == covered.lendable_slots);
  CHECK(covered.ram_expert_bytes < covered.expert_bytes);
  CHECK_FALSE(covered.reads_files);
  CHECK(covered.warnings.empty());
}

TEST_CASE("no advice leads to a plan that overcommits RAM") {
  std::map<std::string, int> followed;
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    World world = random_world(seed);
    auto& [model, machine, settings] = world;
    machine.host_available_bytes = (1500 + seed * 7 % 9000) * mib;
    settings.ram_budget_bytes.reset();
    settings.expert_cache_slots.reset();
    std::string message = refusal(model, machine, settings);
    if (message.empty()) {
      for (const std::string& warning : make_plan(model, machine, settings).warnings) {
        if (warning.starts_with("RAM covers")) message = warning;
      }
    }
    CAPTURE(seed, message);
    const auto follow = [&](const std::string& flag, const std::function<void(Settings&, double)>& change) {
      if (advised(message, flag) == 0) return;
      Settings changed = world.settings;
      change(changed, advised(message, flag));
      REQUIRE(make_plan(world.model, world.machine, changed).host_bytes() <= world.machine.host_available_bytes);
      ++followed[flag];
    };
    follow("--resident-budget-gib",
           [](Settings& to, double amount) { to.ram_budget_bytes = static_cast<uint64_t>(amount * gib); });
    follow("--kv-resident", [](Settings& to, double length) { to.kv_resident_tokens = static_cast<uint32_t>(length); });
    if (!machine.device_is_host) continue;
    follow("--device-memory-mib",
           [](Settings& to, double amount) { to.device_cap_bytes = static_cast<uint64_t>(amount) * mib; });
  }
  CHECK(followed.size() == 3);
}

TEST_CASE("an advised budget leaves room for the buffers that grow once no file is read") {
  const ModelNeeds model = large_model(false);
  const Settings scant{.ram_budget_bytes = 8 * gib};
  Machine machine = card(12000, 24);
  const auto warning = [&] { return make_plan(model, machine, scant).warnings.at(0); };
  while (advised(warning(), "--resident-budget-gib") == 0) machine.host_available_bytes += 64 * mib;
  const auto budget_bytes = static_cast<uint64_t>(advised(warning(), "--resident-budget-gib") * gib);
  const MemoryPlan plan = make_plan(model, machine, {.ram_budget_bytes = budget_bytes});
  CHECK_FALSE(plan.reads_files);
  CHECK(plan.host_bytes() <= advisable_ram_bytes(machine.host_available_bytes));
}

TEST_CASE("where no budget would fit, the warning says how much RAM is missing") {
  const std::string warning = make_plan(large_model(false), card(12000, 24), {}).warnings.at(0);
  CHECK_THAT(warning, !ContainsSubstring("--resident-budget-gib"));
  Machine larger = card(12000, 24);
  larger.host_available_bytes += static_cast<uint64_t>(advised(warning, "takes") * gib);
  CHECK_THAT(make_plan(large_model(false), larger, {}).warnings.at(0), ContainsSubstring("--resident-budget-gib"));
}

TEST_CASE("without a budget RAM holds every expert, or what is free less a headroom") {
  const ModelNeeds model = large_model(false);
  CHECK(make_plan(model, card(12000, 64), {}).ram_expert_bytes == 33'973'862'400);
  const MemoryPlan tight = make_plan(model, card(12000, 24), {});
  CHECK(tight.host_bytes() <= 20 * gib);
  CHECK(tight.host_bytes() > 20 * gib - 2 * mib);
  CHECK(make_plan(model, card(12000), {.ram_rule = RamRule::mapped}).ram_expert_bytes == 0);
}

TEST_CASE("a host device maps the experts if RAM can hold them, and otherwise reads them") {
  const auto on_host = [](uint64_t host_gib) {
    return make_plan(large_model(false), {.device_is_host = true, .host_available_bytes = host_gib * gib}, {});
  };
  CHECK(on_host(64).placement == Placement::in_place);
  CHECK(on_host(24).reads_files);
  CHECK(on_host(24).host_bytes() <= 20 * gib);
}

TEST_CASE("an explicit cache is as large as asked for, or refused with the most that fits") {
  const ModelNeeds model = large_model(false);
  CHECK(make_plan(model, card(12000), {.expert_cache_slots = 1}).slots.size() == 1);
  const std::string message = refusal(model, card(12000), {.expert_cache_slots = 20000});
  const auto most = static_cast<uint32_t>(advised(message, "at most"));
  CHECK(make_plan(model, card(12000), {.expert_cache_slots = most}).slots.size() == most);
}

TEST_CASE("further sequences get the KV cache from half of the cache, and change nothing for a lone one") {
  ModelNeeds model = large_model();
  const Settings settings{.max_context = 131072};
  const MemoryPlan alone = make_plan(model, card(12000), settings);
  model.shared_tokens = 4 * 131072;
  const MemoryPlan shared = make_plan(model, card(12000), settings);
  CHECK(shared.steps.back().expert_cache_bytes == alone.steps.back().expert_cache_bytes);
  CHECK(shared.steps.back().prompt_chunk == alone.steps.back().prompt_chunk);
  CHECK(shared.bytes_of(shared.free_slots(shared.max_kv_pages, 0)) ==
        Approx(alone.steps.back().expert_cache_bytes / 2).epsilon(0.01));
  CHECK(shared.next_chunk_rows(shared.max_kv_pages * 256 - 8192, 8192) < alone.steps.back().prompt_chunk);
}

TEST_CASE("layers are split so that each has about the same cache") {
  const std::vector<StageDevice> devices{{"a", card(16000)}, {"b", card(8000)}};
  const auto split = [&](const std::vector<uint32_t>& asked) {
    return make_stage_plans(48, needs_of_layers(large_model(false)), devices, asked, {});
  };
  const std::vector<Stage> stages = split({});
  CHECK(stages[1].layers.first == stages[0].layers.count);
  CHECK(stages[1].layers.first + stages[1].layers.count == 48);
  CHECK(1.0 * stages[0].memory.slots.size() / stages[0].layers.count ==
        Approx(1.0 * stages[1].memory.slots.size() / stages[1].layers.count).epsilon(0.1));
  CHECK(split({47, 1})[0].layers.count == 47);
  CHECK(split({1, 3})[0].layers.count == 12);
  CHECK_THROWS_WITH(split({48}), ContainsSubstring("--layer-split"));
  CHECK_THROWS_WITH(split({48, 0}), ContainsSubstring("--layer-split"));
}

TEST_CASE("the CPU takes only the layers that a card cannot, and a refusal names its stage") {
  const Machine host{.device_is_host = true, .host_available_bytes = 64 * gib};
  const auto beside_cpu = [&](uint64_t card_mib, const std::vector<uint32_t>& split) {
    const std::vector<StageDevice> devices{{"card", card(card_mib)}, {"cpu", host}};
    return make_stage_plans(48, needs_of_layers(large_model()), devices, split, {})[1].layers.count;
  };
  CHECK(beside_cpu(12000, {}) == 1);
  CHECK(beside_cpu(3500, {}) > 10);
  CHECK_THROWS_WITH(beside_cpu(3500, {47, 1}), ContainsSubstring("card, with layers 0 to 46"));
}

TEST_CASE("stages share a card and the RAM without exceeding either, and all reach the context") {
  int planned = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    World world = random_world(seed);
    const auto layers = static_cast<uint32_t>(world.model.experts.layers.size());
    std::vector<StageDevice> devices{{"same", world.machine, world.settings.device_cap_bytes}, {"same", world.machine}};
    if (seed % 3 == 0) devices.push_back({"other", card(6000)});
    const StageNeeds needs = needs_of_layers(world.model);
    std::vector<Stage> stages;
    try {
      stages = make_stage_plans(layers, needs, devices, {}, world.settings);
    } catch (const PlanError&) {
      continue;
    }
    ++planned;
    if (!world.machine.device_is_host) {
      REQUIRE(stages[0].memory.device_bytes() + stages[1].memory.device_bytes() + 700 * mib <=
              world.machine.device_free_bytes + world.machine.overhead_bytes);
    }
    REQUIRE(total(stages, &MemoryPlan::ram_expert_bytes) <= world.settings.ram_budget_bytes.value_or(UINT64_MAX));
    REQUIRE((total(stages, &MemoryPlan::host_bytes) <= world.machine.host_available_bytes ||
             !stages[0].memory.warnings.empty()));
    for (size_t i = 0; i < stages.size(); ++i)
      REQUIRE(context_is_reached(needs(i, stages[i].layers), stages[i].memory, seed));
  }
  CHECK(planned > 50);
}

TEST_CASE("one RAM budget covers every stage's lendable slots before any stage's other copies") {
  const std::vector<StageDevice> devices{{"a", card(16000)}, {"b", card(6000)}};
  const auto with_budget = [&](double budget_gib) {
    return make_stage_plans(48, needs_of_layers(large_model()), devices, {},
                            {.ram_budget_bytes = static_cast<uint64_t>(budget_gib * static_cast<double>(gib))});
  };
  const std::vector<Stage> small = with_budget(10);
  REQUIRE(small[0].memory.warnings.size() == 1);
  const std::vector<Stage> covered = with_budget(advised(small[0].memory.warnings[0], "--resident-budget-gib"));
  CHECK(total(covered, &MemoryPlan::lendable_slots_in_ram) == total(covered, &MemoryPlan::lendable_slots));
  CHECK(total(covered, &MemoryPlan::reads_files) == 0);
  CHECK(total(covered, &MemoryPlan::ram_expert_bytes) < total(covered, &MemoryPlan::expert_bytes) - 5 * gib);
}

TEST_CASE("a helper stays within its cap, and is said to be unused where nothing moves") {
  Stage stage{.memory = make_plan(large_model(), card(12000), {}), .device = "a"};
  add_helper(stage, {"b", card(8000), 4096 * mib}, {});
  CHECK(stage.memory.helper_bytes == (4096 - 600 - 16) * mib);
  CHECK_THROWS_WITH(add_helper(stage, {"b", card(8000), 600 * mib}, {}), ContainsSubstring("no room"));
  CHECK_THROWS_WITH(add_helper(stage, {"a", card(12000)}, {}), ContainsSubstring("no room"));
  Stage resident{.memory = make_plan(large_model(), card(80000), {})};
  add_helper(resident, {"b", card(8000)}, {});
  CHECK(resident.memory.helper_bytes == 0);
  CHECK(resident.memory.warnings.size() == 1);
}

}  // namespace strata::memory
