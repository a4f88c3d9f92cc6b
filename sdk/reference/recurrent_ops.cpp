// The ops that keep recurrent state.
#include <algorithm>
#include <strata/reference/math.hpp>
#include <strata/reference/ops.hpp>
#include <vector>

namespace strata::reference {
namespace {

// One row of a journal.
struct Update {
  std::span<float> keys;    // [Hk, D]
  std::span<float> deltas;  // [Hv, D]
  std::span<float> decays;  // [Hv]

  Update(const strata_delta_state& shape, std::span<float> row)
      : keys(row.first(size_t{shape.key_heads} * shape.head_width)),
        deltas(row.subspan(keys.size(), size_t{shape.value_heads} * shape.head_width)),
        decays(row.last(shape.value_heads)) {}
};

// Each head's S is stored transposed: [Hv, D (value), D (key)].
std::span<float> stored_state(const strata_delta_state& shape, const strata_sequence& sequence) {
  return {state_at(sequence, shape.offset_bytes), size_t{shape.value_heads} * shape.head_width * shape.head_width};
}

void l2_norm(std::span<const float> x, float epsilon, float factor, std::span<float> out) {
  const float scale = factor / std::sqrt(dot(x, x) + epsilon);
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[i] * scale;
}

// out = S^T x, for one head.
void read_state(std::span<const float> state, std::span<const float> x, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) out[i] = dot(run_of(state, i, x.size()), x);
}

// S = decay S + k delta^T, for head h.
void apply_update(const strata_delta_state& shape, const Update& update, size_t h, std::span<float> state) {
  const size_t width = shape.head_width;
  const auto key = run_of(update.keys, h % shape.key_heads, width);
  const auto delta = run_of(update.deltas, h, width);
  for (size_t i = 0; i < width; ++i) {
    const auto row = run_of(state, h * width + i, width);
    for (size_t j = 0; j < width; ++j) row[j] = update.decays[h] * row[j] + delta[i] * key[j];
  }
}

void scan_row(const strata_op_delta_scan& op, const Frame& frame, size_t t, const Update& update,
              std::span<float> state) {
  const size_t width = op.state.head_width;
  const size_t key_heads = op.state.key_heads;
  const auto head = [&](size_t index) { return run_of(frame.floats(op.qkv)[t], index, width); };
  for (size_t h = 0; h < key_heads; ++h) l2_norm(head(key_heads + h), op.epsilon, 1, run_of(update.keys, h, width));

  std::vector<float> query(width);
  for (size_t h = 0; h < op.state.value_heads; ++h) {
    const auto head_state = run_of(state, h, width * width);
    const float step = softplus(frame.floats(op.alpha)[t][h] + frame.floats(op.alpha_bias)[0][h]);
    const float decay = update.decays[h] = std::exp(frame.floats(op.decay_rate)[0][h] * step);
    const float strength = sigmoid(frame.floats(op.beta)[t][h]);
    const auto value = head(2 * key_heads + h);
    const auto delta = run_of(update.deltas, h, width);
    read_state(head_state, run_of(update.keys, h % key_heads, width), delta);
    for (size_t j = 0; j < width; ++j) delta[j] = strength * (value[j] - decay * delta[j]);
    apply_update(op.state, update, h, state);

    const auto out = run_of(frame.floats(op.out)[t], h, width);
    const auto gate = run_of(frame.floats(op.gate)[t], h, width);
    l2_norm(head(h % key_heads), op.epsilon, 1 / std::sqrt(static_cast<float>(width)), query);
    read_state(head_state, query, out);
    rms_norm(out, frame.floats(op.norm)[0], op.epsilon, out);
    for (size_t j = 0; j < width; ++j)
      out[j] *= op.gate_function == STRATA_GATE_SILU ? silu(gate[j]) : sigmoid(gate[j]);
  }
}

}  // namespace

void History::store(size_t first_column, size_t columns) const {
  const size_t end = size_t{sequence.first_position} + sequence.row_count;
  for (size_t position = end - std::min<size_t>(sequence.row_count, ring.rows); position < end; ++position) {
    std::copy_n(&(*this)[position][first_column], columns, &ring[position % ring.rows][first_column]);
  }
}

void run(const strata_op_causal_conv& op, const Frame& frame) {
  const auto taps = frame.floats(op.taps);
  for (const strata_sequence& sequence : frame.sequences()) {
    const History history(sequence, frame.floats(op.x), op.ring_offset_bytes, op.ring_rows);
    for (size_t t = 0; t < sequence.row_count; ++t) {
      const size_t position = sequence.first_position + t;
      const auto out = frame.floats(op.out)[sequence.first_row + t];
      std::fill(out.begin(), out.end(), 0.0F);
      for (size_t j = 0; j < taps.columns; ++j) {
        const size_t back = (taps.columns - 1 - j) * op.dilation;
        if (back > position) continue;
        const auto x = history[position - back];
        for (size_t i = 0; i < out.size(); ++i) out[i] += taps[i][j] * x[i];
      }
      for (float& value : out) value = silu(value);
    }
    history.store();
  }
}

void run(const strata_op_delta_scan& op, const Frame& frame) {
  const auto journal = frame.floats(op.journal);
  const strata_delta_state& shape = op.state;
  std::vector<float> unrecorded((size_t{shape.key_heads} + shape.value_heads) * shape.head_width + shape.value_heads);
  for (const strata_sequence& sequence : frame.sequences()) {
    if (sequence.row_count == 0) continue;
    const auto stored = stored_state(shape, sequence);
    std::vector<float> state(stored.size());
    if (sequence.first_position > 0) std::copy(stored.begin(), stored.end(), state.begin());
    for (size_t t = sequence.first_row; t < size_t{sequence.first_row} + sequence.row_count; ++t) {
      scan_row(op, frame, t, Update(shape, journal ? journal[t] : std::span(unrecorded)), state);
    }
    if (!journal) std::copy(state.begin(), state.end(), stored.begin());
  }
}

void run(const strata_op_state_commit& op, const Frame& frame) {
  frame.for_each_row([&](const strata_sequence& sequence, size_t t, size_t position) {
    const auto state = stored_state(op.state, sequence);
    if (position == 0) std::fill(state.begin(), state.end(), 0.0F);
    const Update update(op.state, frame.floats(op.journal)[t]);
    for (size_t h = 0; h < op.state.value_heads; ++h) apply_update(op.state, update, h, state);
  });
}

}  // namespace strata::reference
