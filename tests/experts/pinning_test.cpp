// The tiers where the system pins only some of the experts, or none.
#include "runtime/experts/cache/expert_cache.hpp"
#include "runtime/experts/ram/ram_slots.hpp"
#include "tests/experts/rig.hpp"
#include "tests/support/catch.hpp"

namespace strata::test {
namespace {

// The toy's experts are so small that the driver's room would take all that was pinned.
RigSettings without_pinning_room() {
  RigSettings settings = squeezed();
  settings.tiers.pinning_room_bytes = 0;
  return settings;
}

}  // namespace

TEST_CASE("wherever pinning stops, neighbouring pieces have their share of it") {
  constexpr uint32_t piece_count = 375;
  constexpr uint32_t pieces_per_layer = 8;
  const std::vector<uint32_t> order = experts::pinning_order(piece_count);
  std::vector<bool> is_pinned(piece_count);
  for (uint32_t count = 1; count <= piece_count; ++count) {
    REQUIRE_FALSE(is_pinned.at(order.at(count - 1)));
    is_pinned[order[count - 1]] = true;
    for (uint32_t first = 0; first + pieces_per_layer <= piece_count; first += pieces_per_layer) {
      const auto pinned = std::count(is_pinned.begin() + first, is_pinned.begin() + first + pieces_per_layer, true);
      REQUIRE(static_cast<double>(pinned) == Approx(1.0 * pieces_per_layer * count / piece_count).margin(1.5));
    }
  }
}

TEST_CASE("a prompt's unpinned experts arrive whole, though the device copies late") {
  const ToyExperts model(64);
  RigSettings settings = without_pinning_room();
  settings.tiers.pcie_fraction = GENERATE(std::optional<double>(), 0.5, 1.0);
  Rig rig(model, open_deferring({{"pins", GENERATE("0", "1")}}), settings);
  for (const uint32_t rows : {9, 64, 33}) CHECK(rig.prompt(rows));
  CHECK(rig.tiers.counters().streamed_bytes > 0);
}

TEST_CASE("an interrupted prompt leaves no slot of the cache waiting for its expert") {
  const ToyExperts model(64);
  RigSettings settings = without_pinning_room();
  settings.tiers.pcie_fraction = 1;
  Rig rig(model, open_deferring({{"pins", GENERATE("0", "100")}}), settings);
  REQUIRE(rig.prompt(160));  // its loan leaves empty slots, which a smaller one's experts go straight to
  rig.topic_size = 3;
  rig.between_layers = [](double /*done_share*/) { throw std::runtime_error("interrupted"); };
  CHECK_THROWS_WITH(rig.prompt(9), "interrupted");
  rig.between_layers = {};
  for (rig.topic_start = 0; rig.topic_start < 62; ++rig.topic_start) CHECK(rig.step(1));
}

TEST_CASE("a decode step fetches the unpinned experts that were foretold, and only those") {
  const ToyExperts model(64);
  RigSettings settings = without_pinning_room();
  settings.tiers.hand_off = GENERATE(experts::HandOff::segmented, experts::HandOff::mailbox);
  const std::string pins = GENERATE("0", "1");
  Rig rig(model, open_deferring({{"eager", "launches"}, {"pins", pins}}), settings);
  REQUIRE(decode(rig, 60, 2));
  const uint64_t unforeseen_bytes = rig.tiers.counters().step_link_bytes();
  CHECK((unforeseen_bytes == 0) == (pins == "0"));

  rig.follows_routers = true;
  REQUIRE(decode(rig, 200, 2));
  CHECK(rig.tiers.counters().fetched_bytes > unforeseen_bytes);
}

TEST_CASE("an unpinned expert leaves the cache after a pinned one that is nearly as hot") {
  const ToyExperts model(64);
  const RigSettings settings = squeezed();
  const memory::MemoryPlan plan = Rig(model, open_deferring(), settings).plan();
  constexpr experts::ExpertId hotter = 0;
  constexpr experts::ExpertId colder = 1;
  const bool colder_bounces = GENERATE(false, true);
  experts::ExpertCache cache(plan, settings.tiers,
                             [&](experts::ExpertId expert) { return colder_bounces && expert == colder; });
  const uint32_t size_class = plan.class_of_layer[0];
  cache.directory.set_range(plan.free_slots(0, 0));
  for (const experts::ExpertId expert : {hotter, colder}) {
    for (const experts::Tier tier : {experts::Tier::ram, experts::Tier::vram})
      cache.directory.put(tier, expert, cache.directory.take_empty(tier, size_class));
  }
  REQUIRE(cache.heat(hotter) > cache.heat(colder));
  cache.survey.restart();
  CHECK(cache.survey.candidates().victims[size_class].back().expert == (colder_bounces ? hotter : colder));
}

TEST_CASE("failed pinning is a notice") {
  const ToyExperts model(64);
  RigSettings settings = without_pinning_room();
  settings.tiers.pcie_fraction = 1;
  Rig rig(model, open_deferring({{"pins", "0"}}), settings);
  REQUIRE(rig.notices.size() == 1);
  CHECK_THAT(rig.notices[0], ContainsSubstring("unpinned") && ContainsSubstring("no more pinning"));
  CHECK(decode(rig, 10));
  CHECK(rig.tiers.counters().fetched_bytes == 0);
}

}  // namespace strata::test
