#include "runtime/experts/cache/directory.hpp"
#include "tests/experts/rig.hpp"
#include "tests/support/catch.hpp"

namespace strata::test {
namespace {

using experts::HandOff;
using experts::Tier;

// Random prompts and steps, on changing topics, until the context is full.
bool fill_context(Rig& rig, std::mt19937& random) {
  while (const uint32_t left = rig.plan().max_context - rig.length()) {
    if (random() % 8 == 0) {
      rig.topic_start = random() % 16;
      rig.topic_size = 3 + random() % 14;
    }
    const bool is_prompt = random() % 6 == 0;
    const uint32_t rows = std::min<uint32_t>(left, 1 + random() % (is_prompt ? 200 : 4));
    if (!(is_prompt ? rig.prompt(rows) : rig.step(rows))) return false;
  }
  return true;
}

RigSettings random_settings(std::mt19937& random) {
  RigSettings settings;
  settings.memory.max_context = 200 + random() % 200;
  settings.memory.kv_grow = random() % 4 != 0;
  settings.memory.device_cap_bytes = (300 + random() % 400) * kib;
  if (random() % 4 == 0) settings.memory.expert_cache_slots = random() % 10;
  settings.memory.ram_rule = static_cast<memory::RamRule>(random() % 5 % 3);
  if (random() % 2 == 0) settings.memory.ram_budget_bytes = random() % 4 == 0 ? 0 : random() % 350 * kib;
  if (random() % 2 == 0) settings.tiers.pcie_fraction = random() % 3 / 2.0;
  settings.tiers.ram_adapt = random() % 3;
  if (random() % 4 == 0) settings.tiers.ram_adapt.reset();
  settings.memory.segment_bytes = settings.memory.max_context % 2 == 0 ? 32 * kib : memory::gib;
  settings.tiers.hand_off = HandOff::segmented;
  return settings;
}

}  // namespace

TEST_CASE("results and the KV cache stay right through any sequence of loans, evictions and moves") {
  const ToyExperts model;
  size_t tiered = 0;
  size_t from_files = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    RigSettings settings = random_settings(random);
    backend::PluginOptions options{{"eager", std::array{"nothing", "copies", "launches", "launches"}[seed % 4]}};
    if (seed % 4 == 3) settings.tiers.hand_off = HandOff::mailbox;
    if (seed % 4 != 3 && seed % 5 == 0) add_helper(settings, options);
    if (seed % 7 == 0) options["pins"] = "1";
    Rig rig(model, open_deferring(options), settings);
    rig.follows_routers = seed % 3 == 1;
    REQUIRE(fill_context(rig, random));
    rig.clear_context();
    REQUIRE(decode(rig, 20, 2));

    const memory::MemoryPlan& plan = rig.plan();
    tiered += plan.placement == memory::Placement::tiered ? 1 : 0;
    from_files += rig.tiers.counters().file_read_bytes > 0 ? 1 : 0;
    if (!plan.reads_files && !plan.maps_experts) {
      CHECK(count_in(rig, Tier::file) == 0);
      CHECK(rig.tiers.counters().decode.file + rig.tiers.counters().prompt.file == 0);
    }
  }
  CHECK(tiered > 30);
  CHECK(from_files > 8);
}

TEST_CASE("the arena shrinks and grows again while results and the KV cache stay right") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.segment_bytes = 64 * kib;
  settings.memory.max_context = 256;
  settings.memory.chunk_rows = 64;
  if (GENERATE(false, true)) settings.memory.ram_rule = memory::RamRule::absent;
  Rig rig(model, open_deferring(), settings);
  REQUIRE(rig.plan().segments().size() > 4);
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    CAPTURE(round);
    REQUIRE(rig.prompt(15));
    REQUIRE(decode(rig, 2, 2));
    const uint64_t cap_bytes = (round % 3 == 2 ? 1000 : 500 + random() % 300) * kib;
    settings.memory.device_cap_bytes = cap_bytes;
    rig.replan(settings);
    const experts::Occupancy held = rig.tiers.occupancy();
    CHECK(held.arena_bytes <= cap_bytes);
    CHECK(held.cache_bytes + held.kv_bytes <= held.arena_bytes);
    CHECK(held.cache_bytes + held.kv_bytes > cap_bytes - 100 * kib);
  }
  settings.memory.device_cap_bytes = 1100 * kib;
  CHECK_THROWS_WITH(rig.replan(settings), ContainsSubstring("more room than the first"));
  CHECK(rig.prompt(20));
}

TEST_CASE("a host device uses the experts in place, or from RAM and the files under a budget") {
  const ToyExperts model;
  RigSettings settings;
  const bool has_budget = GENERATE(false, true);
  if (has_budget) settings.memory.ram_budget_bytes = 200 * kib;
  Rig rig(model, open_cpu(), settings);
  std::mt19937 random(1);
  REQUIRE(fill_context(rig, random));
  CHECK(rig.plan().placement == (has_budget ? memory::Placement::tiered : memory::Placement::in_place));
  CHECK(rig.plan().slots.empty());
  CHECK((rig.tiers.counters().file_read_bytes > 0) == has_budget);
}

TEST_CASE("large experts are read in whole blocks, and are right in every tier") {
  const ToyExperts model(6, 384);
  RigSettings settings = squeezed();
  settings.memory.max_context = 64;
  settings.memory.device_cap_bytes = 5 * memory::mib;
  settings.memory.ram_budget_bytes = 5 * memory::mib;
  settings.tiers.pcie_fraction = 0.5;
  Rig rig(model, open_deferring(), settings);
  REQUIRE(rig.plan().direct_reads);
  CHECK(rig.prompt(6));
  CHECK(decode(rig, 4));
  CHECK(rig.tiers.counters().file_read_bytes > 0);
  CHECK(rig.tiers.counters().fetched_bytes > 0);
}

TEST_CASE("experts that all fit need no hand-off and no RAM") {
  const ToyExperts model;
  Rig rig(model, open_deferring(), {});
  CHECK(rig.tiers.wiring(experts::Pass::step, 1).host_choices == nullptr);
  CHECK(rig.plan().ram_expert_bytes == 0);
  CHECK(rig.prompt(200));
  CHECK(rig.step(3));
}

TEST_CASE("the cache follows the topic, whatever share of the misses is fetched") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  const double fraction = GENERATE(0.0, 0.5, 1.0);
  settings.tiers.pcie_fraction = fraction;
  settings.memory.expert_cache_slots = 30;
  settings.memory.ram_rule = GENERATE(memory::RamRule::everything, memory::RamRule::absent);
  Rig rig(model, open_deferring(), settings);
  rig.topic_start = 40;
  rig.topic_size = 6;
  REQUIRE(decode(rig, 100));
  const experts::Counters warm = rig.tiers.counters();
  CHECK((warm.fetched_bytes > 0) == (fraction > 0));
  if (fraction == 0) CHECK(warm.decode.on_cpu == warm.decode.ram);
  REQUIRE(decode(rig, 20));
  CHECK(rig.tiers.counters().decode.ram == warm.decode.ram);
  CHECK(rig.tiers.counters().decode.vram == warm.decode.vram + 20 * 5 * 3);
}

TEST_CASE("by default the link takes its share of the misses") {
  const ToyExperts model(64);
  Rig rig(model, open_deferring(), squeezed());
  REQUIRE(decode(rig, 20, 4));
  const experts::Counters counters = rig.tiers.counters();
  CHECK(counters.fetched_bytes > 0);
  CHECK(counters.decode.on_cpu < counters.decode.ram);
}

TEST_CASE("experts are prefetched where the routers foretell the choices, and only there") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.tiers.hand_off = GENERATE(HandOff::segmented, HandOff::mailbox);
  Rig rig(model, open_deferring({{"eager", "launches"}}), settings);
  REQUIRE(decode(rig, 60, 2));
  CHECK(rig.tiers.counters().prefetches == 0);

  rig.follows_routers = true;
  REQUIRE(decode(rig, 200, 2));
  const experts::Counters counters = rig.tiers.counters();
  CHECK(counters.prefetches > 0);
  CHECK(counters.right_prefetches > counters.prefetches * 3 / 4);
  CHECK(counters.decode.vram + counters.decode.ram == 260 * 2 * 5 * 3);
}

TEST_CASE("a prompt leaves its hottest experts in the cache") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.tiers.pcie_fraction = 1;
  Rig rig(model, open_deferring(), settings);
  rig.topic_start = 50;
  rig.topic_size = 4;
  REQUIRE(rig.prompt(8));
  REQUIRE(rig.tiers.counters().prompt.ram > 0);
  REQUIRE(decode(rig, 5));
  CHECK(rig.tiers.counters().decode.ram == 0);
}

TEST_CASE("a loan costs the coldest experts, and its slots fill again") {
  const ToyExperts model(64);
  Rig rig(model, open_deferring(), squeezed());
  rig.topic_start = 40;
  rig.topic_size = 6;
  REQUIRE(decode(rig, 50));
  rig.clear_context();
  REQUIRE(rig.prompt(160));
  CHECK(rig.tiers.counters().prompt.ram == 0);
  const size_t during_loan = count_in(rig, Tier::vram);
  REQUIRE(decode(rig, 100));
  const memory::SlotRange range = rig.plan().free_slots(rig.plan().kv_pages(rig.length()), 0);
  CHECK(during_loan < range.end - range.begin - 50);
  CHECK(count_in(rig, Tier::vram) == range.end - range.begin);
}

TEST_CASE("a skipped expert adds nothing and is not read, unless another row ranks it higher") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.expert_cache_slots = 0;
  settings.memory.ram_budget_bytes = 0;
  settings.tiers.route_tail_skip = 2;
  settings.tiers.hand_off = GENERATE(HandOff::segmented, HandOff::mailbox);
  Rig rig(model, open_deferring({{"eager", "launches"}}), settings);
  rig.topic_size = 3;
  REQUIRE(rig.step(16));  // every expert is among the first two of some row
  const experts::Counters all_three = rig.tiers.counters();
  CHECK(all_three.decode.skipped == 0);

  rig.expects_skipped_tail = true;
  REQUIRE(rig.step(1));
  CHECK(rig.tiers.counters().decode.skipped == 5);
  CHECK(rig.tiers.counters().file_read_bytes == all_three.file_read_bytes / 3 * 5);
}

TEST_CASE("a short chunk gives the CPU the share that is not fetched") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.expert_cache_slots = 0;
  const double fraction = GENERATE(0.0, 1.0);
  settings.tiers.pcie_fraction = fraction;
  Rig rig(model, open_deferring(), settings);
  REQUIRE(rig.prompt(20));
  const experts::Counters counters = rig.tiers.counters();
  CHECK(counters.prompt.ram == 20 * 5 * 3);
  CHECK(counters.prompt.on_cpu == (fraction == 0 ? counters.prompt.ram : 0));
  CHECK((counters.streamed_bytes == 0) == (fraction == 0));
}

TEST_CASE("what one run learns fills the next run's tiers") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.tiers.profiles.learned = model.folder / "profile";
  const auto run = [&] {
    Rig rig(model, open_deferring(), settings);
    rig.topic_start = 55;
    rig.topic_size = 5;
    REQUIRE(decode(rig, 30));

    return rig.tiers.counters().decode.ram;
  };
  CHECK(run() > 0);
  CHECK(run() == 0);
}

TEST_CASE("a stage takes its part of a given profile, and learns into a file of its own") {
  const ToyExperts model;
  memory::ExpertShapes stage = model.shapes;
  stage.layers.resize(2);
  experts::Settings settings{.first_layer = 1, .model_layers = 5};
  settings.profiles.learned = model.folder / "learned.strp";
  const std::vector<experts::ExpertId> own{31, 0};
  settings.save_ranking(stage, own);
  CHECK(settings.load_ranking(stage) == own);
  settings.first_layer = 3;
  CHECK(settings.load_ranking(stage).empty());

  settings.profiles.given = model.folder / "given.strp";
  experts::write_profile(settings.profiles.given, model.shapes, std::vector<experts::ExpertId>{47, 79, 0, 48});
  CHECK(settings.load_ranking(stage) == own);
}

TEST_CASE("the self-test chooses the mailbox only where it works") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.tiers.hand_off = HandOff::automatic;
  CHECK(Rig(model, open_deferring({{"eager", "launches"}}), settings).tiers.uses_mailbox());
  CHECK_FALSE(Rig(model, open_cpu(), settings).tiers.uses_mailbox());

  settings.tiers.deadline_ms = 200;  // this device starts nothing before it is waited for
  Rig late(model, open_deferring(), settings);
  CHECK_FALSE(late.tiers.uses_mailbox());
  CHECK(late.notices.size() == 1);
  CHECK(decode(late, 5));
  settings.tiers.hand_off = HandOff::mailbox;
  CHECK_THROWS_WITH(Rig(model, open_deferring(), settings), ContainsSubstring("mailbox cannot be used"));
}

TEST_CASE("a copy or launch that fails never leaves a wrong expert behind") {
  const ToyExperts model;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    RigSettings settings = random_settings(random);
    settings.memory.device_cap_bytes = 400 * kib;
    if (seed % 3 == 0) add_helper(settings);
    Rig rig(model, open_deferring({{"fail_every", std::to_string(131 + seed)}}), settings);
    rig.follows_routers = seed % 2 == 1;
    int failures = 0;
    for (int pass = 0; pass < 60; ++pass) {
      bool is_right = true;
      try {
        rig.clear_context();
        is_right = pass % 5 == 0 ? rig.prompt(1 + random() % 100) : rig.step(2);
      } catch (const sdk::Error&) {
        ++failures;
      }
      REQUIRE(is_right);
    }
    CHECK(failures > 0);
  }
}

TEST_CASE("the directory refuses a move that would touch another expert") {
  const ToyExperts model(64);
  const Rig rig(model, open_deferring(), squeezed());
  experts::Directory directory(rig.plan());
  const uint32_t slot = directory.take_empty(Tier::ram, 0);
  directory.put(Tier::ram, 0, slot);
  CHECK_THROWS(directory.put(Tier::ram, 1, slot));
  CHECK_THROWS(directory.put(Tier::ram, 0, directory.take_empty(Tier::ram, 0)));
  CHECK_THROWS(directory.put(Tier::ram, 1, directory.take_empty(Tier::ram, 1)));
  CHECK_THROWS(directory.put(Tier::ram, 1, experts::none));
  CHECK(directory.owner(Tier::ram, slot) == 0);
  CHECK_FALSE(directory.is_in(Tier::ram, 1));
}

TEST_CASE("the occupancy shows the loan while a prompt has it, and the experts that are left") {
  const ToyExperts model(64);
  Rig rig(model, open_cpu(), squeezed());
  const experts::Occupancy idle = rig.tiers.occupancy();
  CHECK(idle.map == rig.tiers.map());
  REQUIRE(rig.prompt(150));
  const experts::Occupancy reading = rig.tiers.occupancy();
  CHECK(reading.kv_bytes > 0);
  CHECK(reading.loan_bytes > 0);
  CHECK(reading.kv_bytes + reading.cache_bytes + reading.loan_bytes <= reading.arena_bytes);
  CHECK(std::count(reading.map.begin(), reading.map.end(), Tier::vram) <
        std::count(idle.map.begin(), idle.map.end(), Tier::vram));
  REQUIRE(rig.step(1));
  CHECK(rig.tiers.occupancy().loan_bytes == 0);
  CHECK(rig.tiers.occupancy().cache_bytes > reading.cache_bytes);
}

}  // namespace strata::test
