// An engine's options on devices that fail when a test tells them to.
#pragma once

#include <map>

#include "runtime/engine/engine.hpp"
#include "runtime/platform/files/file.hpp"
#include "tests/engine/harness.hpp"
#include "tests/faults/plugin/orders.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::engine {

using experts::HandOff;
using test::Fault;

// The CPU plugin behind the faulty one, under a backend's name.
class FaultyPlugin {
 public:
  FaultyPlugin(const std::filesystem::path& folder, const std::string& backend) {
    const std::string path = folder / ("libstrata_" + backend + ".so");
    std::filesystem::copy_file(test::test_plugin_file("faulty"), path);
    std::filesystem::create_symlink(test::cpu_plugin_file(), path + ".inner");
    orders_ = test::map_orders(path);
  }

  void plan(Fault fault, uint64_t calls, int64_t nth) const {
    orders_->countdown = 0;
    orders_->fault = fault;
    orders_->counted_calls = calls;
    orders_->countdown = nth;
  }
  // Drops the plan, and returns whether its fault had come.
  [[nodiscard]] bool mend() const { return orders_->countdown.exchange(0) < 0; }
  [[nodiscard]] test::Orders& orders() const { return *orders_; }

 private:
  std::shared_ptr<test::Orders> orders_;
};

// A copy of a model, with experts in all three tiers, on a device and a CPU that can both be made to fail.
struct FaultyMachine {
  explicit FaultyMachine(const std::string& name = "tiny-qwen35moe") : options(options_for(ModelFixture(name))) {
    options.model = folder.write("model.gguf", read_whole_file(options.model, 1 << 24));
    if (name == "tiny-qwen4exp") options.drafts.head = test::fixture("models/mtp-tiny-qwen4exp.gguf");
    options.backend = "faulty";
    options.plugin_dirs = {folder.path()};
    options.max_context = 256;
    options.memory.expert_cache_slots = 8;
    options.memory.ram_budget_bytes = make_plans(options).front().memory.expert_bytes / 3;
    options.experts.pcie_fraction = 0.5;
    options.experts.hand_off = HandOff::segmented;
  }

  // Two conversations take turns, so each request swaps the other out and resumes its own from a checkpoint.
  static Request request(int64_t number) {
    const auto topic = static_cast<uint32_t>(number % 2);
    return greedy(turn(18, topic) + turn(2, static_cast<uint32_t>(number % 4)), 3);
  }

  // What an engine answers that has met neither a fault nor another request.
  const Tokens& fresh_answer(const Request& asked) {
    if (!answers.contains(asked.prompt.tokens)) answers[asked.prompt.tokens] = Engine(options).generate(asked).tokens;
    return answers[asked.prompt.tokens];
  }

  test::ScratchFolder folder;
  FaultyPlugin device{folder.path(), "faulty"};
  FaultyPlugin cpu{folder.path(), "cpu"};
  Options options;
  std::map<Tokens, Tokens> answers;
};

// The message of what `work` throws; empty if it does not.
inline std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

}  // namespace strata::engine
