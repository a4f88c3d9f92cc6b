// The coherent memory through which a program's expert layers and the host talk, and what the host reads from it.
#pragma once

#include <vector>

#include "runtime/backend/device.hpp"
#include "runtime/memory/plan.hpp"

namespace strata::experts {

// All layers share it: once a layer has posted, the one before has no more use for it. Only the routers' logits, which
// are read later, have a place for each layer.
class Exchange {
 public:
  struct Guess {
    uint32_t index;  // within its layer
    uint32_t rank;   // the best place, from 0, that any row gives it
  };

  Exchange(const backend::Device& device, const memory::ExpertShapes& shapes, uint32_t most_rows, uint32_t host_rows,
           uint32_t step_rows = 0);

  [[nodiscard]] int32_t* choices() const { return choices_.as<int32_t>(); }
  [[nodiscard]] float* x() const { return x_.as<float>(); }
  [[nodiscard]] float* results() const { return results_.as<float>(); }
  [[nodiscard]] strata_expert_place* places() const { return places_.as<strata_expert_place>(); }
  // Room for a decode step's. They stay zero with a plugin that does not post them.
  [[nodiscard]] std::span<float> router_logits(uint32_t layer) const {
    return {logits_.as<float>() + layer * layer_logits_, layer_logits_};
  }

  // Likewise, those of the next layer's router on this layer's input. The residual changes little from layer to layer,
  // so they name many of the experts that it will choose.
  [[nodiscard]] std::span<float> guess_logits(uint32_t layer) const { return router_logits(layer_count_ + layer); }
  // For the layer after `layer`, which has posted last: each expert once, the best first.
  [[nodiscard]] std::span<const Guess> read_guesses(uint32_t layer);

  // Copies the posted choices, which the next layer's overwrite, and groups them by expert.
  void read_choices(uint32_t rows);
  // The copy, whose address never changes.
  [[nodiscard]] std::span<const int32_t> posted() const { return posted_; }
  // Indices within the layer, each once.
  [[nodiscard]] std::span<const uint32_t> chosen() const { return chosen_; }
  [[nodiscard]] uint32_t rows_of(uint32_t index) const { return row_counts_[index]; }
  // The best place, from 0, that any row gives a chosen expert among its choices.
  [[nodiscard]] uint32_t best_rank(uint32_t index) const;
  // Makes a chosen expert, which is placed on the host, add nothing.
  void clear_results(uint32_t index) const;

 private:
  uint32_t choices_per_row_;
  uint32_t width_;
  uint32_t layer_count_;
  size_t layer_logits_;
  backend::Buffer choices_;
  backend::Buffer x_;
  backend::Buffer results_;
  backend::Buffer places_;
  backend::Buffer logits_;

  std::vector<int32_t> posted_;
  std::vector<uint32_t> chosen_;
  std::vector<uint32_t> row_counts_;
  std::vector<uint32_t> best_indices_;  // [rows, choices]
  std::vector<bool> is_guessed_;
  std::vector<Guess> guesses_;
};

// With cuts, the segments of a program's n-th expert layer. The first also has the join of the layer before.
constexpr uint32_t post_segment(uint32_t n) { return 3 * n; }
constexpr uint32_t shared_segment(uint32_t n) { return 3 * n + 1; }
constexpr uint32_t experts_segment(uint32_t n) { return 3 * n + 2; }

}  // namespace strata::experts
