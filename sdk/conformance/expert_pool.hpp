// A layer's experts, and the places that a host would give them.
#pragma once

#include <vector>

#include "sdk/conformance/trial.hpp"

namespace strata::conformance {

struct ExpertShape {
  strata_type gate_up_type;
  strata_type down_type;
  uint32_t model_width = 256;
  uint32_t expert_width = 64;
  uint32_t count = 6;
  uint32_t choices = 3;  // per row
  strata_type up_type = gate_up_type;
};

// Where the experts may be. The first is always on the device for wave 0.
struct Whereabouts {
  uint32_t waves = 1;
  bool some_fetched = false;  // into a poisoned place: from pinned memory, or with two waves from the device
  bool some_on_host = false;
};

// Gives the experts new places before each launch.
class ExpertPool {
 public:
  ExpertPool(Trial& trial, const ExpertShape& shape, Whereabouts whereabouts, strata_memory_kind places_kind);
  ExpertPool(const ExpertPool&) = delete;
  ExpertPool& operator=(const ExpertPool&) = delete;
  ~ExpertPool() = default;

  [[nodiscard]] strata_op_experts op(Value x, Value choices, Value results) const;
  [[nodiscard]] std::span<const strata_expert_place> places() const { return places_; }
  // Two rounded products that are multiplied, and a third.
  [[nodiscard]] double noise() const;

 private:
  void draw_places();

  Trial& trial_;
  ExpertShape shape_;
  Whereabouts whereabouts_;
  size_t gate_stride_bytes_;
  size_t expert_bytes_;
  std::byte* sources_;  // every expert
  std::byte* slots_;
  std::span<strata_expert_place> places_;
};

}  // namespace strata::conformance
