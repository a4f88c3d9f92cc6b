// Convolutions and the delta net.
#include <array>

#include "plugins/cpu/ops/ops.hpp"

namespace strata::cpu {
namespace {

constexpr size_t most_taps = 16;
constexpr size_t conv_stripe_width = 1024;  // a page of each row

// One stripe of channels, through all rows of a sequence. Its taps are first turned to [taps, width].
void convolve_stripe(const strata_op_causal_conv& op, const Frame& frame, const Kernels& kernels,
                     const strata_sequence& sequence, size_t first, float* scratch) {
  const Floats taps = frame.floats(op.taps);
  const size_t width = std::min(conv_stripe_width, taps.rows - first);
  const Floats turned{scratch, taps.columns, width};
  for (size_t j = 0; j < taps.columns; ++j) {
    for (size_t i = 0; i < width; ++i) turned[j][i] = taps[first + i][j];
  }
  const reference::History history(sequence, frame.floats(op.x), op.ring_offset_bytes, op.ring_rows);
  std::array<const float*, most_taps> inputs{};
  for (size_t t = 0; t < sequence.row_count; ++t) {
    const size_t position = sequence.first_position + t;
    const size_t used = std::min(taps.columns, position / op.dilation + 1);  // the others lie before position 0
    for (size_t j = 0; j < used; ++j) inputs[j] = &history[position - (used - 1 - j) * op.dilation][first];
    kernels.convolve(inputs.data(), turned[taps.columns - used].data(), used, width,
                     &frame.floats(op.out)[sequence.first_row + t][first]);
  }
  history.store(first, width);
}

// Where a head's parts lie in a row of the journal.
struct JournalPlaces {
  size_t key;
  size_t delta;
  size_t decay;

  JournalPlaces(const strata_delta_state& shape, size_t head)
      : key(head % shape.key_heads * shape.head_width),
        delta((shape.key_heads + head) * shape.head_width),
        decay((size_t{shape.key_heads} + shape.value_heads) * shape.head_width + head) {}
};

Floats head_state(const strata_delta_state& shape, const strata_sequence& sequence, size_t head) {
  const size_t width = shape.head_width;
  return {reference::state_at(sequence, shape.offset_bytes) + head * width * width, width, width};
}

HeadScan describe_scan(const strata_op_delta_scan& op, const Frame& frame, const strata_sequence& sequence,
                       size_t head) {
  const size_t width = op.state.head_width;
  const size_t key_heads = op.state.key_heads;
  const auto at = [&](strata_value_id id, size_t column) { return &frame.floats(id)[sequence.first_row][column]; };
  float* state = head_state(op.state, sequence, head).data;
  HeadScan scan{.width = width,
                .rows = sequence.row_count,
                .state_in = sequence.first_position == 0 ? nullptr : state,
                .state_out = state,
                .query = at(op.qkv, head % key_heads * width),
                .key = at(op.qkv, (key_heads + head % key_heads) * width),
                .value = at(op.qkv, (2 * key_heads + head) * width),
                .qkv_stride = frame.floats(op.qkv).columns,
                .alpha = at(op.alpha, head),
                .beta = at(op.beta, head),
                .alpha_stride = op.state.value_heads,
                .alpha_bias = frame.floats(op.alpha_bias).data[head],
                .decay_rate = frame.floats(op.decay_rate).data[head],
                .gate = at(op.gate, head * width),
                .out = at(op.out, head * width),
                .out_stride = frame.floats(op.out).columns,
                .norm = frame.floats(op.norm).data,
                .is_silu = op.gate_function == STRATA_GATE_SILU,
                .epsilon = op.epsilon};
  if (op.journal != STRATA_NO_VALUE) {
    const JournalPlaces places(op.state, head);
    scan.state_out = nullptr;
    scan.journal_key = head < key_heads ? at(op.journal, places.key) : nullptr;
    scan.journal_delta = at(op.journal, places.delta);
    scan.journal_decay = at(op.journal, places.decay);
    scan.journal_stride = frame.floats(op.journal).columns;
  }
  return scan;
}

// Calls visit(sequence, part, scratch) for each of the parts of each sequence that has rows.
template <class Visit>
void for_each_part(const Frame& frame, const Context& context, size_t parts, size_t cycles_per_row, Visit visit) {
  const auto sequences = frame.sequences();
  size_t rows = 0;
  for (const strata_sequence& sequence : sequences) rows += sequence.row_count;
  context.pool.share(parts * sequences.size(), cycles_per_row * rows / sequences.size(), [&](Share share) {
    for (size_t item = share.first; item < share.end; ++item) {
      const strata_sequence& sequence = sequences[item % sequences.size()];
      if (sequence.row_count > 0) visit(sequence, item / sequences.size(), share.scratch);
    }
  });
}

}  // namespace

void run(const strata_op_causal_conv& op, const Frame& frame, const Context& context) {
  const Floats taps = frame.floats(op.taps);
  if (taps.columns > most_taps) return reference::run(op, frame);
  for_each_part(frame, context, (taps.rows + conv_stripe_width - 1) / conv_stripe_width, 8 * conv_stripe_width,
                [&](const strata_sequence& sequence, size_t stripe, std::byte* scratch) {
                  convolve_stripe(op, frame, context.kernels, sequence, stripe * conv_stripe_width,
                                  reinterpret_cast<float*>(scratch));
                });
}

void run(const strata_op_delta_scan& op, const Frame& frame, const Context& context) {
  const size_t width = op.state.head_width;
  if (width > widest_delta_head) return reference::run(op, frame);
  for_each_part(frame, context, op.state.value_heads, width * width,
                [&](const strata_sequence& sequence, size_t head, std::byte* scratch) {
                  context.kernels.scan_head(describe_scan(op, frame, sequence, head), scratch);
                });
}

void run(const strata_op_state_commit& op, const Frame& frame, const Context& context) {
  const Floats journal = frame.floats(op.journal);
  const size_t width = op.state.head_width;
  const auto commit_head = [&](const strata_sequence& sequence, size_t head, std::byte* /*scratch*/) {
    const Floats state = head_state(op.state, sequence, head);
    const JournalPlaces places(op.state, head);
    if (sequence.first_position == 0) std::fill_n(state.data, width * width, 0.0F);
    for (size_t value = 0; value < width; ++value) {
      for (size_t t = sequence.first_row; t < size_t{sequence.first_row} + sequence.row_count; ++t) {
        const auto row = journal[t];
        context.kernels.combine(row[places.decay], state[value].data(), row[places.delta + value], &row[places.key],
                                width, state[value].data());
      }
    }
  };
  for_each_part(frame, context, op.state.value_heads, width * width, commit_head);
}

}  // namespace strata::cpu
