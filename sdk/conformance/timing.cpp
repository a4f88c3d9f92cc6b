#include "sdk/conformance/timing.hpp"

#include <chrono>
#include <set>
#include <strata/reference/frame.hpp>

namespace strata::conformance {
namespace {

using reference::Frame;

// The sum over sequences of bytes(its end position, its rows).
template <class Bytes>
uint64_t over_sequences(const Frame& frame, Bytes bytes) {
  uint64_t total = 0;
  for (const strata_sequence& sequence : frame.sequences()) {
    total += bytes(uint64_t{sequence.first_position} + sequence.row_count, uint64_t{sequence.row_count});
  }
  return total;
}

// What an op touches besides its operands.
template <class Op>
uint64_t hidden_bytes(const Op& op, const Frame& frame) {
  if constexpr (requires { op.state; }) {
    const uint64_t floats = uint64_t{op.state.value_heads} * op.state.head_width * op.state.head_width;
    return 2 * floats * sizeof(float) * frame.sequences().size();
  }
  return 0;
}

uint64_t hidden_bytes(const strata_op_index_select& op, const Frame& frame) {
  return over_sequences(frame,
                        [&](uint64_t end, uint64_t) { return sdk::plane_bytes(op.block_keys, end / op.block_cells); });
}

uint64_t hidden_bytes(const strata_op_attention& op, const Frame& frame) {
  const auto blocks = frame.integers(op.blocks);
  return over_sequences(frame, [&](uint64_t end, uint64_t rows) {
    const uint64_t cells = blocks ? std::min(end, rows * blocks.columns * op.block_cells) : end;
    return sdk::plane_bytes(op.keys, cells) + sdk::plane_bytes(op.values, cells);
  });
}

uint64_t hidden_bytes(const strata_op_experts& op, const Frame& frame) {
  const auto choices = frame.integers(op.choices).all();
  const size_t weights = op.expert_width * frame.floats(op.x).columns;
  return std::set(choices.begin(), choices.end()).size() *
         (2 * sdk::row_bytes(op.gate_up_type, weights) + sdk::row_bytes(op.down_type, weights));
}

}  // namespace

uint64_t traffic_bytes(const sdk::Program& program) {
  const Frame frame{program.settings, program.values()};
  uint64_t bytes = 0;
  for (const strata_value& value : program.values()) bytes += sdk::value_bytes(value);
  for (const sdk::AnyOp& op : program.ops()) {
    bytes += std::visit([&](const auto& known) { return hidden_bytes(known, frame); }, op);
  }
  return bytes;
}

double time_launches(const Target& target, strata_executable* executable) {
  constexpr double enough_seconds = 0.03;
  const auto time = [&](size_t launches) {
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < launches; ++i) call(target.plugin.launch, target.queue, executable, 0U, 0U);
    call(target.plugin.synchronize, target.queue);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  time(1);  // which may load code or capture a graph
  for (size_t launches = 1;; launches *= 4) {
    const double seconds = time(launches);
    if (seconds >= enough_seconds) return seconds / static_cast<double>(launches);
  }
}

}  // namespace strata::conformance
