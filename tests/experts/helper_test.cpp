// The tiers with a second device as more cache.
#include "tests/experts/rig.hpp"
#include "tests/support/catch.hpp"

namespace strata::test {

TEST_CASE("a helper takes over the hot experts that the cache has no room for") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.expert_cache_slots = 6;
  settings.tiers.pcie_fraction = 0;
  add_helper(settings);
  Rig rig(model, open_deferring(), settings);
  rig.topic_start = 50;
  rig.topic_size = 4;
  REQUIRE(decode(rig, 100));
  const experts::Counters warm = rig.tiers.counters();
  REQUIRE(decode(rig, 20));
  const experts::Uses uses = rig.tiers.counters().decode;
  CHECK(uses.on_helper > warm.decode.on_helper + 100);
  CHECK(uses.on_cpu < warm.decode.on_cpu + 15);
}

TEST_CASE("a helper that fails costs one window") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  add_helper(settings, {{"fail_every", "37"}});
  Rig rig(model, open_deferring(), settings);
  int failures = 0;
  for (int step = 0; step < 60; ++step) {
    bool is_right = true;
    try {
      is_right = rig.step(4);
    } catch (const sdk::Error&) {
      ++failures;
    }
    REQUIRE(is_right);
  }
  CHECK(failures > 0);
  CHECK(failures < 30);
}

}  // namespace strata::test
