// The tiers where RAM does not hold every expert.
#include "runtime/experts/ram/guess_record.hpp"
#include "tests/experts/rig.hpp"
#include "tests/support/catch.hpp"

namespace strata::test {

using experts::HandOff;
using experts::Tier;

TEST_CASE("a budget that covers the lendable slots never reads the files, however the cache churns") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.ram_rule = memory::RamRule::absent;
  settings.memory.ram_budget_bytes = Rig(model, open_deferring(), settings).plan().ram_expert_bytes;
  settings.memory.ram_rule = memory::RamRule::everything;
  settings.tiers.pcie_fraction = 1;
  Rig rig(model, open_deferring(), settings);
  REQUIRE(rig.plan().ram_expert_bytes < rig.plan().expert_bytes);
  for (int round = 0; round < 2; ++round) {
    REQUIRE(decode(rig, 100, 2));
    rig.clear_context();
    REQUIRE(rig.prompt(512));
    CHECK(count_in(rig, Tier::file) == 0);
  }
  CHECK(rig.tiers.counters().written_back_bytes > 0);
  CHECK(rig.tiers.counters().file_read_bytes == 0);
}

TEST_CASE("RAM follows the topic without an extra read") {
  const ToyExperts model(64);
  const auto run = [&](std::optional<uint32_t> ram_adapt) {
    RigSettings settings = squeezed();
    settings.memory.expert_cache_slots = 10;
    settings.memory.ram_budget_bytes = 600 * kib;
    settings.tiers.ram_adapt = ram_adapt;
    Rig rig(model, open_deferring(), settings);
    rig.topic_start = 50;
    rig.topic_size = 10;
    REQUIRE(decode(rig, 150));
    return rig.tiers.counters();
  };
  const experts::Counters on = run(0);
  const experts::Counters off = run(std::nullopt);
  CHECK(on.decode.file == 5 * 10);  // each once
  CHECK(on.ram_moves_from_stage == on.decode.file);
  CHECK(on.ram_moves_from_file == 0);
  CHECK(off.decode.file == 150 * 5 * 3);
  CHECK(off.ram_moves_from_stage == 0);
}

// Under Wine a read is done when it has been started, and so never pays.
TEST_CASE("experts that were read ahead are right, count as found in the files, and cost few bytes more", "[posix]") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.expert_cache_slots = 0;
  settings.memory.ram_budget_bytes = GENERATE(0 * kib, 300 * kib);
  settings.tiers.hand_off = GENERATE(HandOff::segmented, HandOff::mailbox);
  const auto run = [&](bool guesses) {
    Rig rig(model, open_deferring({{"eager", "launches"}}), settings);
    rig.follows_routers = true;
    rig.guesses_next = guesses;
    REQUIRE(decode(rig, 60, 4));
    return rig.tiers.counters();
  };
  const experts::Counters ahead = run(true);
  const experts::Counters on_demand = run(false);
  CHECK(ahead.right_guesses > 0);
  CHECK(on_demand.guessed_reads == 0);
  CHECK(ahead.decode.file + ahead.decode.ram == 60 * 4 * 5 * 3);
  CHECK(ahead.decode.file > on_demand.decode.file * 9 / 10);
  CHECK(ahead.file_read_bytes < on_demand.file_read_bytes * 11 / 10);
}

TEST_CASE("nothing is read ahead where the routers do not foretell the choices") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.ram_budget_bytes = 100 * kib;
  Rig rig(model, open_deferring({{"eager", "launches"}}), settings);
  REQUIRE(decode(rig, 60, 2));
  CHECK(rig.tiers.counters().decode.file > 0);
  CHECK(rig.tiers.counters().guessed_reads == 0);
}

TEST_CASE("with simulated times, reading ahead goes on only where it pays") {
  struct Machine {
    double hit_rate, gap_seconds, guessing_seconds;
    bool pays;
  };
  const Machine machine = GENERATE(Machine{0.9, 2e-3, 1e-4, true}, Machine{0.3, 2e-3, 1e-4, false},
                                   Machine{0.9, 2e-4, 1e-4, false}, Machine{0.9, 2e-3, 2e-3, false});
  constexpr double bytes = 1e6;
  constexpr double read_seconds = 1e-3;
  constexpr int steps = 400;
  constexpr int layers = 16;
  experts::GuessRecord record(1);
  std::mt19937 random(1);
  double seconds = 0;  // each layer misses one expert
  for (int step = 0; step < steps; ++step) {
    const bool guesses = record.begin_step();
    for (int layer = 0; layer < layers; ++layer) {
      const bool is_right = random() % 1000 < machine.hit_rate * 1000;
      const bool is_read = guesses && record.trusts(0) && record.spare_bytes() >= bytes;
      if (is_read) REQUIRE(read_seconds <= machine.gap_seconds);
      if (guesses) {
        seconds += machine.guessing_seconds;
        record.add_cost(machine.guessing_seconds);
        record.add_gap(machine.gap_seconds);
        record.add_guess(0, is_right, is_read ? bytes : 0);
      }
      if (is_read && is_right) continue;
      seconds += read_seconds;
      record.add_demand(bytes, read_seconds, read_seconds);
    }
  }
  const double saved_seconds = read_seconds - seconds / (steps * layers);
  CHECK(saved_seconds > (machine.pays ? 0.7 * read_seconds : -0.1 * machine.guessing_seconds));
}

TEST_CASE("reads made only to fill RAM are capped per window") {
  const ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.device_cap_bytes = 1000 * kib;
  settings.memory.ram_budget_bytes = 300 * kib;
  settings.tiers.ram_adapt = 2;
  Rig rig(model, open_deferring(), settings);
  REQUIRE(rig.prompt(160));
  rig.topic_size = 3;
  REQUIRE(decode(rig, 10));
  CHECK(rig.tiers.counters().ram_moves_from_file > 0);
  CHECK(rig.tiers.counters().ram_moves_from_file <= 2 * 10);
}

// Windows lets nobody write to a file that is open.
TEST_CASE("a failed read fails one pass, and the next is right again", "[posix]") {
  ToyExperts model(64);
  RigSettings settings = squeezed();
  settings.memory.ram_budget_bytes = 200 * kib;
  settings.tiers.hand_off = GENERATE(HandOff::segmented, HandOff::mailbox);
  Rig rig(model, open_deferring({{"eager", "launches"}}), settings);
  rig.follows_routers = true;
  REQUIRE(decode(rig, 3, 8));  // so that reads ahead fail too
  std::filesystem::resize_file(model.path, model.contents.size() / 2);
  CHECK_THROWS_WITH(rig.step(8), ContainsSubstring("experts.bin") && ContainsSubstring("truncated"));
  CHECK_THROWS_AS(rig.prompt(100), FileError);
  model.folder.write("experts.bin", model.contents);
  CHECK(decode(rig, 10, 8));
  CHECK(rig.prompt(100));
}

}  // namespace strata::test
