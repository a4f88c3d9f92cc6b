// Shares the devices' memory with other programs: on request, by itself, or wholly.
#pragma once

#include "runtime/engine/execution/runner.hpp"
#include "runtime/engine/sharing/card.hpp"
#include "runtime/memory/yield_policy.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::engine {

// For the engine's thread, between steps.
class VramKeeper {
 public:
  // `model` and `runner` must outlive it. `vacate` swaps every sequence out.
  VramKeeper(const FittedModel& model, Runner& runner, std::function<void()> vacate, const Observer& observer);

  [[nodiscard]] bool is_loaded() const { return is_loaded_; }
  // What the model has on the devices, but for the driver's own.
  [[nodiscard]] uint64_t held_bytes() const;

  // These three are Engine's.
  void set_reserve(std::optional<uint64_t> bytes);
  void unload();
  void load();

  // Whether `watch` has anything to look at.
  [[nodiscard]] bool is_watching() const { return is_loaded_ && !policies_.empty(); }
  // Yields or grows, if it is time to look again. It throws nothing.
  void watch();

  // Whether RAM that unloading unpinned is still to be pinned again. That takes seconds, so requests run meanwhile.
  [[nodiscard]] bool is_pinning() const { return is_pinning_; }
  // Does a little of it. It throws nothing.
  void pin_some();

  static constexpr std::chrono::milliseconds watch_interval{500};

 private:
  [[nodiscard]] uint64_t reserve_bytes(const Card& card) const {
    return asked_reserve_bytes_.value_or(card.usual_reserve_bytes());
  }
  [[nodiscard]] uint64_t fitting_bytes(const Card& card) const;
  void require_room() const;
  void close_devices();
  void watch(Card& card, memory::YieldPolicy& policy);

  const FittedModel& model_;
  Runner& runner_;
  std::function<void()> vacate_;
  std::function<void(const std::string&)> notice_;
  std::vector<Card> cards_;
  std::vector<backend::Device> gpus_;               // the stages' and the helper; one may be there twice
  std::map<size_t, memory::YieldPolicy> policies_;  // by the index of each card that is watched
  std::optional<uint64_t> asked_reserve_bytes_;
  bool is_loaded_ = true;
  bool is_pinning_ = false;
  Stopwatch age_;
  Stopwatch since_look_;
};

}  // namespace strata::engine
