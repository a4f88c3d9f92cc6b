// What a real PC does to a start: it limits pinned memory, and its card drives a display.
#include <future>

#include "tests/faults/faulty_machine.hpp"

namespace strata::engine {

TEST_CASE("a limit on pinned memory costs the experts their pinning, and never the start") {
  FaultyMachine machine("tiny-qwen4exp");
  Options& options = machine.options;
  options.experts.hand_off = HandOff::mailbox;
  options.memory.kv_resident_tokens = 256;
  options.max_context = 1024;
  options.prefix_cache.cache_bytes = 0;  // which pins in the background
  if (GENERATE(false, true)) options.memory.ram_budget_bytes.reset();
  if (GENERATE(false, true)) options.devices.assign(2, std::exchange(options.backend, "auto"));
  const Request request = greedy(words(70, 0), 4);
  const Tokens expected = machine.fresh_answer(request);

  test::Orders& orders = machine.device.orders();
  uint64_t essential_bytes = 0;
  uint64_t wanted_bytes = 0;
  {
    const auto before_experts = [&](std::string_view phase, uint64_t /*done*/, uint64_t /*total*/) {
      if (phase == "experts" && essential_bytes == 0) essential_bytes = orders.pinned_bytes;
    };
    const Engine unlimited(options, {.progress = before_experts});
    wanted_bytes = orders.pinned_bytes;
  }
  REQUIRE(essential_bytes < wanted_bytes);
  for (const uint64_t limit : {essential_bytes, (essential_bytes + wanted_bytes) / 2, wanted_bytes - 1}) {
    CAPTURE(essential_bytes, wanted_bytes, limit);
    orders.pinned_limit_bytes = limit;
    std::string notices;
    Engine engine(options, {.notice = [&](const std::string& message) { notices += message; }});
    CHECK_THAT(notices, ContainsSubstring("unpinned RAM"));
    CHECK(engine.generate(request).tokens == expected);
    engine.unload();
    CHECK(engine.generate(request).tokens == expected);
  }
}

TEST_CASE("a card that drives a display gets the larger reserve") {
  FaultyMachine machine;
  machine.device.orders().device_free_bytes = 2 * memory::gib;
  const auto limit_mib = [&] { return make_plans(machine.options).front().memory.device_limit_bytes / memory::mib; };
  CHECK(limit_mib() == 2048 - 700);
  machine.device.orders().device_flags = STRATA_DEVICE_HAS_WATCHDOG;
  CHECK(limit_mib() == 2048 - 1536);
}

TEST_CASE("an integrated GPU's memory is counted as RAM") {
  FaultyMachine machine;
  machine.device.orders().device_free_bytes = memory::gib;
  const auto planned = [&] { return make_plans(machine.options, 8 * memory::gib).front().memory; };
  // Only a card needs the pinned ring.
  const uint64_t beside_a_card = planned().host_bytes() - planned().bounce_slots * planned().largest_slot_bytes();
  machine.device.orders().device_flags = STRATA_DEVICE_IS_INTEGRATED;
  CHECK(planned().host_bytes() == beside_a_card + planned().device_bytes());
}

TEST_CASE("no kernel waits as long as a display's watchdog allows") {
  FaultyMachine machine;
  const Request request = greedy(words(4, 1), 8);
  const Tokens expected = machine.fresh_answer(request);
  test::Orders& orders = machine.device.orders();
  orders.device_flags = STRATA_DEVICE_HAS_WATCHDOG;
  machine.options.experts.hand_off = HandOff::automatic;

  SECTION("with experts on the SSD, none waits at all") {
    Engine engine(machine.options);
    CHECK(engine.generate(request).tokens == expected);
    CHECK(orders.longest_deadline_ms.load() == 0);
  }
#ifndef __SANITIZE_THREAD__  // past its deadline the device and the CPU race by design, for results that are thrown
                             // away
  SECTION("with all in RAM, a stalled CPU fails one request before the watchdog fires") {
    machine.options.memory.ram_budget_bytes.reset();
    Engine engine(machine.options);
    REQUIRE(engine.description().uses_mailbox);
    machine.cpu.plan(Fault::stall, test::launches, 2);
    auto failure = std::async(std::launch::async, failure_of, [&] { engine.generate(request); });
    while (orders.missed_deadlines == 0 &&
           failure.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    }
    CHECK(machine.cpu.mend());
    CHECK_THAT(failure.get(), ContainsSubstring("waited over 1500 ms"));
    CHECK(orders.longest_deadline_ms.load() == 1500);  // the self-test's included
    CHECK(engine.generate(request).tokens == expected);
  }
#endif
}

}  // namespace strata::engine
