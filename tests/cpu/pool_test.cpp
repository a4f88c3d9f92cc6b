// The CPU plugin's threads. Its ops are checked in tests/conformance.
#include "plugins/cpu/pool.hpp"

#include <algorithm>
#include <chrono>
#include <random>
#include <set>

#include "tests/support/catch.hpp"

namespace strata::cpu {
namespace {

constexpr size_t costly = 1000000;

// Plain counters, so that ThreadSanitizer sees any missing order.
bool does_each_item_once(Pool& pool, unsigned seed) {
  std::mt19937 random(seed);
  for (int loop = 0; loop < 500; ++loop) {
    std::vector<int> visits(random() % 70);
    pool.for_each(visits.size(), random() % 2 == 0 ? 300 : costly, [&](size_t item) { ++visits[item]; });
    if (!std::all_of(visits.begin(), visits.end(), [](int count) { return count == 1; })) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("each item is done once, also with more threads than processors and several callers") {
  Pool pool(GENERATE(1U, 2U, 9U));
  bool other_is_right = false;
  std::thread other([&] { other_is_right = does_each_item_once(pool, 1); });
  const bool is_right = does_each_item_once(pool, 2);
  other.join();
  CHECK(is_right);
  CHECK(other_is_right);
}

TEST_CASE("threads that have gone to sleep join the next loop, each with scratch of its own") {
  constexpr size_t threads = 3;
  Pool pool(threads);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    std::mutex mutex;
    std::condition_variable arrival;
    std::set<std::byte*> scratches;
    pool.share(threads, costly, [&](Share share) {
      std::unique_lock lock(mutex);
      scratches.insert(share.scratch);
      arrival.notify_all();
      arrival.wait_for(lock, std::chrono::seconds(20), [&] { return scratches.size() == threads; });
    });
    REQUIRE(scratches.size() == threads);
  }
}

}  // namespace strata::cpu
