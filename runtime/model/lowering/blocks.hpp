// The equations of a layer, as ops. Products of one input stay adjacent, and so do ops that a plugin can fuse.
#pragma once

#include <functional>

#include "runtime/model/lowering/program_builder.hpp"

namespace strata::model {

// How a program reaches routed experts. Null addresses leave their operands out.
struct ExpertWiring {
  std::function<const strata_expert_place*(uint32_t layer)> places;
  bool cuts = false;  // after `post`, and around `experts`
  void* host_choices = nullptr;
  void* host_x = nullptr;
  void* host_results = nullptr;
  std::function<float*(uint32_t layer)> host_logits;  // needed with host_choices
  // Likewise. For the logits of the next layer's router on this layer's input, from which the host guesses its choices.
  std::function<float*(uint32_t layer)> host_guesses;
};

// What a layer needs beside its weights and the residual.
struct LayerContext {
  const Config& config;
  const LayerState& state;
  const ExpertWiring& experts;
  uint32_t index = 0;              // for ExpertWiring::places
  Value ngrams = STRATA_NO_VALUE;  // the rows of the table, still in its format
  std::byte* journals = nullptr;   // if set, delta nets leave their state alone and write their updates there
  const Mixture* next_mixture = nullptr;
};

// Positions below this see every block of sparse attention, so a program for them need not select any.
uint32_t dense_position_limit(const Config& config);

Reading read_residual(ProgramBuilder& b, Value residual, const Reader& reader);
// Only what later positions will need of an attention layer: its keys and values.
void store_attention_kv(ProgramBuilder& b, const Layer& layer, const LayerContext& context, Value residual);
// `into` is where the new residual goes; null makes it a temporary.
Value add_layer(ProgramBuilder& b, const Layer& layer, const LayerContext& context, Value residual, void* into);

}  // namespace strata::model
