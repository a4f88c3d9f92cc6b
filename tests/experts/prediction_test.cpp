// What the tiers expect: of experts, from the router, and of the link, from the layers' times.
#include <numeric>
#include <random>

#include "runtime/experts/cache/heat.hpp"
#include "runtime/experts/link/gap_record.hpp"
#include "runtime/experts/link/link_model.hpp"
#include "runtime/experts/link/prefetch_record.hpp"
#include "tests/support/catch.hpp"

namespace strata::experts {
namespace {

Heat cold_experts(uint32_t layers, uint32_t per_layer) {
  std::vector<ExpertId> order(size_t{layers} * per_layer);
  std::iota(order.begin(), order.end(), 0);
  return {order, 0, per_layer};
}

// Rows whose logits are `offset` plus `deviation` times a noise that keeps `memory` of itself. The best is chosen.
struct Router {
  std::vector<float> offsets;
  std::vector<float> deviations;
  float memory;

  void teach(Heat& heat) const {
    std::mt19937 random(1);
    std::vector<float> noise(offsets.size());
    std::vector<float> logits(offsets.size());
    for (int step = 0; step < 6000; ++step) {
      for (size_t i = 0; i < logits.size(); ++i) {
        noise[i] = memory * noise[i] + std::sqrt(1 - memory * memory) * std::normal_distribution<float>()(random);
        logits[i] = offsets[i] + deviations[i] * noise[i];
      }
      const auto best = static_cast<int32_t>(std::max_element(logits.begin(), logits.end()) - logits.begin());
      heat.begin_rows(1);
      heat.add_uses(0, std::array{best}, logits);
    }
  }
};

// What a near choice adds to a cold expert of the second layer, as a share of what a choice adds.
float worth_of_a_near_choice(const Router& router) {
  const auto count = static_cast<uint32_t>(router.offsets.size());
  Heat heat = cold_experts(2, count);
  router.teach(heat);
  std::vector<float> logits(count, -10);
  logits[0] = 1;
  logits[1] = 0.999F;
  heat.begin_rows(1);
  heat.add_uses(count, std::array{0}, logits);
  return heat(count + 1) / heat(count);
}

TEST_CASE("the router's near choices count where they foretell uses, and only there") {
  CHECK(worth_of_a_near_choice({std::vector(16, 0.0F), std::vector(16, 1.0F), 0.8F}) > 0.3);

  // Half of the experts hover below the choices for ever.
  Router hovering{std::vector(16, 0.0F), std::vector(16, 1.0F), 0};
  std::fill_n(hovering.offsets.begin(), 8, 0.3F);
  std::fill_n(hovering.deviations.begin(), 8, 0.01F);
  CHECK(worth_of_a_near_choice(hovering) < 0.05);
}

TEST_CASE("router logits that say nothing leave the choices alone to count") {
  Heat plain = cold_experts(1, 3);
  Heat hinted = plain;
  for (const float logit : {0.0F, NAN, INFINITY, 3e38F}) {
    for (Heat* heat : {&plain, &hinted}) heat->begin_rows(1);
    plain.add_uses(0, std::array{1});
    hinted.add_uses(0, std::array{1}, std::array{-logit, logit, 0.0F});
    for (ExpertId expert = 0; expert < 3; ++expert) CHECK(hinted(expert) == plain(expert));
  }
}

TEST_CASE("a layer's experts do not cool before its turn") {
  Heat heat = cold_experts(2, 2);
  heat.begin_rows(1);
  for (const ExpertId first : {0, 2}) heat.add_uses(first, std::array{0});
  const float before = heat(2);
  heat.begin_rows(3);
  heat.add_uses(0, std::array{1, 1, 1});
  CHECK(heat(2) == before);
  CHECK(heat(0) < before);
}

TEST_CASE("the link's speed beside the CPU is learned from the layers' times, also by a host that is often late") {
  constexpr double alone = 24e9;
  constexpr double expert_bytes = 2e6;
  constexpr double cpu_expert_seconds = 100e-6;
  constexpr double dense_seconds = 250e-6;
  const double slowdown = GENERATE(1.0, 1.4, 2.2);
  const double tidying_seconds = GENERATE(0.0, 300e-6, 400e-6);  // after its share; bouncing makes it that long
  CAPTURE(slowdown, tidying_seconds);
  LinkModel link(alone, 1, 1);
  std::mt19937 random(1);
  const auto noisy = [&](double seconds) { return seconds * std::uniform_real_distribution(0.98, 1.02)(random); };
  for (int turn = 0; turn < 4000; ++turn) {
    const auto misses = static_cast<double>(random() % 14);
    const double fetched = std::round(misses / (1 + link.fetch_seconds(expert_bytes) / cpu_expert_seconds));
    const double host_seconds = noisy((misses - fetched) * cpu_expert_seconds);
    const double link_seconds = noisy(fetched * expert_bytes / alone * slowdown);
    const double post_seconds = std::max(host_seconds, link_seconds) + noisy(dense_seconds);
    const double busy_seconds = host_seconds + (random() % 8 == 0 ? 0 : tidying_seconds);
    link.record({0, 1, fetched * expert_bytes, host_seconds, busy_seconds, std::max(post_seconds, busy_seconds)});
  }
  CHECK(link.dense_seconds(0, 1) == Approx(dense_seconds).epsilon(0.07));
  CHECK(link.fetch_seconds(alone) == Approx(slowdown).epsilon(0.07));
}

TEST_CASE("as many experts are prefetched as fit the gap, also after a slow spell") {
  constexpr double copy_seconds = 40e-6;
  constexpr double gap_seconds = 130e-6;
  PrefetchRecord record(1);
  const auto count_after_steps = [&](int steps, double delay_seconds) {
    uint32_t count = 0;
    for (int turn = 0; turn < 48 * steps; ++turn) {
      if (turn % 48 == 0) record.begin_step();
      count = record.count_within(gap_seconds, copy_seconds);
      if (count > 0) record.add_batch(count, copy_seconds, count * copy_seconds + delay_seconds);
    }
    return count;
  };
  CHECK(count_after_steps(5, 10e-6) == 3);
  record.add_batch(3, copy_seconds, 5e-3);  // preempted once
  CHECK(record.count_within(gap_seconds, copy_seconds) == 3);
  CHECK(count_after_steps(5, 60e-6) == 2);
  CHECK(count_after_steps(10, 5e-3) == 0);
  CHECK(count_after_steps(10, 10e-6) == 3);
}

TEST_CASE("a prompt's prefetch stays near the gap, however much slower than expected it bounces") {
  constexpr double gap = 3e-6;
  const double slowdown = GENERATE(0.5, 1.0, 1.5, 4.0);
  GapRecord record;
  std::mt19937 random(1);
  for (int layer = 0; layer < 200; ++layer) {
    const double guess = record.guess(0.95);
    if (layer > 16) REQUIRE(guess >= 0.7 * gap / std::max(1.4 * slowdown, 1.0));
    REQUIRE(guess <= gap);
    const double busy = guess * slowdown * std::uniform_real_distribution(0.6, 1.4)(random);
    if (busy > gap) {
      record.add_overrun(busy);
    } else {
      record.add(gap);
    }
  }
}

TEST_CASE("guesses of a rank are prefetched only while most of them are right") {
  PrefetchRecord record(2);
  CHECK_FALSE(record.trusts(0));
  for (int i = 0; i < 300; ++i) {
    record.add_guess(0, i % 4 != 0);
    record.add_guess(1, i % 4 == 0);
  }
  CHECK(record.trusts(0));
  CHECK_FALSE(record.trusts(1));
  for (int i = 0; i < 50; ++i) record.add_guess(0, false);
  CHECK_FALSE(record.trusts(0));
}

}  // namespace
}  // namespace strata::experts
