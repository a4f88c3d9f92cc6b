#include "sdk/conformance/expert_pool.hpp"

namespace strata::conformance {

ExpertPool::ExpertPool(Trial& trial, const ExpertShape& shape, Whereabouts whereabouts, strata_memory_kind places_kind)
    : trial_(trial),
      shape_(shape),
      whereabouts_(whereabouts),
      gate_stride_bytes_(
          sdk::round_up(shape.expert_width * std::max(sdk::row_bytes(shape.gate_up_type, shape.model_width),
                                                      sdk::row_bytes(shape.up_type, shape.model_width)),
                        16)),
      expert_bytes_(2 * gate_stride_bytes_ +
                    sdk::round_up(shape.model_width * sdk::row_bytes(shape.down_type, shape.expert_width), 16)),
      sources_(trial.memory.allocate(
          "the experts' sources", shape.count * expert_bytes_,
          whereabouts.waves == 2 && trial.target.plugin.abi_minor >= 1 ? STRATA_MEMORY_DEVICE : STRATA_MEMORY_PINNED)),
      slots_(trial.memory.allocate("the experts' slots", 16 + shape.count * expert_bytes_) + 16),
      places_(trial.memory.allocate_array<strata_expert_place>("the places", shape.count, places_kind)) {
  for (size_t expert = 0; expert < shape.count; ++expert) {
    std::byte* gate = sources_ + expert * expert_bytes_;
    trial.random.fill_weights(shape.gate_up_type, shape.expert_width, shape.model_width, gate);
    trial.random.fill_weights(shape.up_type, shape.expert_width, shape.model_width, gate + gate_stride_bytes_);
    trial.random.fill_weights(shape.down_type, shape.model_width, shape.expert_width, gate + 2 * gate_stride_bytes_);
    strata_expert_place& place = places_[expert];
    for (void** address : {&place.gate, &place.up, &place.down}) trial.memory.holds_address(address);
    trial.memory.holds_address(&place.source);
  }
  trial.before_launch([this] { draw_places(); });
}

void ExpertPool::draw_places() {
  std::vector<int32_t> order(shape_.count);
  trial_.random.fill_distinct(order, order.size());
  std::fill_n(slots_, shape_.count * expert_bytes_, poison);
  for (size_t expert = 0; expert < shape_.count; ++expert) {
    const uint32_t kind = expert == 0 ? 0 : trial_.random.below(3);
    std::byte* slot = slots_ + order[expert] * expert_bytes_;
    const std::byte* source = sources_ + expert * expert_bytes_;
    strata_expert_place& place = places_[expert];
    place = {slot, slot + gate_stride_bytes_, slot + 2 * gate_stride_bytes_, nullptr,
             expert == 0 ? 0 : trial_.random.below(whereabouts_.waves)};
    if (kind == 1 && whereabouts_.some_on_host) {
      place = {.wave = STRATA_WAVE_HOST};
    } else if (kind == 2 && whereabouts_.some_fetched) {
      place.source = source;
    } else {
      std::copy_n(source, expert_bytes_, slot);
    }
  }
}

strata_op_experts ExpertPool::op(Value x, Value choices, Value results) const {
  return {.x = x,
          .choices = choices,
          .results = results,
          .expert_count = shape_.count,
          .places = places_.data(),
          .expert_width = shape_.expert_width,
          .gate_up_type = shape_.gate_up_type,
          .down_type = shape_.down_type,
          .has_up_type = shape_.up_type != shape_.gate_up_type ? 1U : 0U,
          .up_type = shape_.up_type};
}

double ExpertPool::noise() const {
  const bool may_pass_bf16 = !trial_.program.is_exact() && sdk::is_quantised(shape_.down_type);
  return 1.6 * std::max(trial_.product_noise(shape_.gate_up_type), trial_.product_noise(shape_.up_type)) +
         trial_.product_noise(shape_.down_type) + (may_pass_bf16 ? bf16_noise : trial_.passing_noise());
}

}  // namespace strata::conformance
