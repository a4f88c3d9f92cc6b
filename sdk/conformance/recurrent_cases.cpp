// Convolutions, the delta net, and rolling both back.
#include "sdk/conformance/cases.hpp"
#include "sdk/conformance/sequences.hpp"

namespace strata::conformance {
namespace {

// A state sums the errors of many rows, and a decay those of an exponential of a logarithm.
constexpr double scan_noise = 3 * f32_noise;

struct Conv {
  const char* name;
  size_t width;
  uint32_t taps;
  uint32_t dilation;
  uint32_t ring_rows;
};

struct DeltaNet {
  const char* name;
  uint32_t key_heads;
  uint32_t value_heads;
  uint32_t head_width;
  uint32_t gate_function;

  [[nodiscard]] size_t qkv_width() const { return (2 * size_t{key_heads} + value_heads) * head_width; }
  [[nodiscard]] size_t out_width() const { return size_t{value_heads} * head_width; }
  [[nodiscard]] size_t journal_width() const { return (size_t{key_heads} + value_heads) * head_width + value_heads; }
};

void add_conv(Trial& trial, Sequences& sequences, const Conv& conv, size_t rows, Value out) {
  trial.program.add(strata_op_causal_conv{.x = trial.input(rows, conv.width),
                                          .taps = trial.constant(conv.width, conv.taps, 0.6F, 0),
                                          .out = out,
                                          .dilation = conv.dilation,
                                          .ring_rows = conv.ring_rows,
                                          .ring_offset_bytes = sequences.ring(conv.ring_rows, conv.width, {0})});
}

// Some heads forget slowly and some at once.
strata_op_delta_scan make_scan(Trial& trial, Sequences& sequences, const DeltaNet& net, Value qkv, Value out) {
  const size_t rows = trial.floats(qkv).rows;
  const Value decay_rate = trial.constant(1, net.value_heads, 0.02F, -0.1F);
  trial.floats(decay_rate)[0].back() = -6;
  return {.qkv = qkv,
          .gate = trial.input(rows, net.out_width()),
          .alpha = trial.input(rows, net.value_heads),
          .beta = trial.input(rows, net.value_heads),
          .decay_rate = decay_rate,
          .alpha_bias = trial.constant(1, net.value_heads, 0.5F, -1),
          .norm = trial.norm(net.head_width),
          .out = out,
          .gate_function = net.gate_function,
          .state = sequences.delta_state(net.key_heads, net.value_heads, net.head_width, {scan_noise}),
          .epsilon = 1e-6F};
}

void check_conv(Trial& trial, const Batch& batch, const Conv& conv) {
  Sequences sequences(trial, batch);
  add_conv(trial, sequences, conv, batch.rows(), trial.output("out", batch.rows(), conv.width));
  sequences.allocate(3);
  trial.run(3, batch.rows());
}

// Inputs with a mean keep q . k away from 0, where normalising S^T q would magnify rounding without bound.
Value scan_input(Trial& trial, size_t rows, const DeltaNet& net) {
  return trial.float_input(rows, net.qkv_width(), [&](Floats x) { trial.random.fill(x.all(), 1, 1); });
}

void check_scan(Trial& trial, const Batch& batch, const DeltaNet& net) {
  const size_t rows = batch.rows();
  Sequences sequences(trial, batch);
  const Value qkv = scan_input(trial, rows, net);
  trial.program.add(make_scan(trial, sequences, net, qkv, trial.output("out", rows, net.out_width(), {scan_noise})));
  sequences.allocate(2);
  trial.run(2, rows);
}

void check_commit(Trial& trial, const Batch& batch, const DeltaNet& net) {
  Sequences sequences(trial, batch);
  trial.program.add(
      strata_op_state_commit{.state = sequences.delta_state(net.key_heads, net.value_heads, net.head_width, {}),
                             .journal = trial.input(batch.rows(), net.journal_width(), 0.5F)});
  sequences.allocate(2);
  trial.run(2, batch.rows());
}

// Scans with a journal, keeps none, some or all of each sequence's rows, and goes on from there.
void run_with_rollback(Trial& trial, Sequences& sequences, const strata_op_delta_scan& scan) {
  constexpr size_t rounds = 3;
  sequences.allocate(rounds);
  trial.program.settings.flags |= STRATA_PROGRAM_REPLAYED;
  sdk::Program commit;
  commit.settings = trial.program.settings;
  const strata_value& journal = trial.program.value(scan.journal);
  commit.add(strata_op_state_commit{
      .state = scan.state, .journal = commit.external(journal.type, journal.rows, journal.columns, journal.data)});
  strata_executable* scanning = trial.prepare(trial.program);
  strata_executable* committing = trial.prepare(commit);

  for (size_t round = 0; round < rounds; ++round) {
    trial.start();
    Trial::run_reference(trial.program);
    trial.launch(scanning);
    trial.finish();

    size_t choice = round;
    for (strata_sequence& sequence : sequences.list()) {
      sequence.row_count = std::array{0U, (sequence.row_count + 1) / 2, sequence.row_count}[choice++ % 3];
    }
    trial.memory.upload();
    Trial::run_reference(commit);
    trial.launch(committing);
    trial.finish();
  }
}

void check_journal(Trial& trial, const Batch& batch, const DeltaNet& net) {
  const size_t rows = batch.rows();
  Sequences sequences(trial, batch);
  const Value qkv = scan_input(trial, rows, net);
  auto scan = make_scan(trial, sequences, net, qkv, trial.output("out", rows, net.out_width(), {scan_noise}));
  scan.journal = trial.output("journal", rows, net.journal_width(), {scan_noise});
  trial.program.add(scan);
  run_with_rollback(trial, sequences, scan);
}

// The outputs of silu have the mean that scan_input gives its values.
void check_delta_chain(Trial& trial, const Batch& batch, const DeltaNet& net, bool has_journal) {
  const size_t rows = batch.rows();
  Sequences sequences(trial, batch);
  const Value qkv = trial.temporary(rows, net.qkv_width());
  const Value scanned = trial.temporary(rows, net.out_width());
  add_conv(trial, sequences, {"", net.qkv_width(), 4, 1, has_journal ? 3 + static_cast<uint32_t>(rows) : 3}, rows, qkv);
  auto scan = make_scan(trial, sequences, net, qkv, scanned);
  if (has_journal) scan.journal = trial.output("journal", rows, net.journal_width(), {scan_noise});
  trial.program.add(scan);
  const Tolerance tolerance{4 * scan_noise + trial.product_noise(STRATA_TYPE_Q8_0)};
  trial.program.add(strata_op_matmul{.x = scanned,
                                     .weight = trial.weight(STRATA_TYPE_Q8_0, 40, net.out_width()),
                                     .out = trial.output("y", rows, 40, tolerance)});
  if (has_journal) return run_with_rollback(trial, sequences, scan);
  sequences.allocate(2);
  trial.run(2, rows);
}

}  // namespace

void add_recurrent_cases(Cases& cases) {
  const DeltaNet real{"D128", 2, 4, 128, STRATA_GATE_SIGMOID};
  const DeltaNet tiny{"D32-silu", 2, 6, 32, STRATA_GATE_SILU};
  const DeltaNet odd{"D20-odd", 1, 3, 20, STRATA_GATE_SIGMOID};
  const DeltaNet whole{"", 16, 48, 128, STRATA_GATE_SIGMOID};
  for (const uint32_t rows : timed_row_counts) {
    const Batch batch{{{rows, 100}}};
    cases.add({"causal_conv", batch.name()}, Modes::timed, check_conv, batch, {"", whole.qkv_width(), 4, 1, 3});
    cases.add({"delta_scan", batch.name()}, Modes::timed, check_scan, batch, whole);
  }
  cases.add({"state_commit", rows_name(4)}, Modes::timed, check_commit, {{{4, 100}}}, whole);
  cases.add({"state_commit", "alone"}, Modes::rounded, check_commit, {{{3, 0}, {2, 7}}}, tiny);
  for (const Batch& batch : usual_batches()) {
    for (const Conv& conv : {Conv{"4-taps", 320, 4, 1, 3}, Conv{"dilated", 100, 4, 3, 13}}) {
      cases.add({"causal_conv", conv.name, batch.name()}, Modes::rounded, check_conv, batch, conv);
    }
    cases.add({"delta_scan", real.name, batch.name()}, Modes::rounded, check_scan, batch, real);
    cases.add({"delta_scan", tiny.name, batch.name()}, Modes::exact, check_scan, batch, tiny);
  }
  for (const Batch& batch : few_batches()) {
    for (const Conv& conv : {Conv{"1-tap", 7, 1, 1, 1}, Conv{"3-taps-odd", 37, 3, 2, 9}}) {
      cases.add({"causal_conv", conv.name, batch.name()}, Modes::rounded, check_conv, batch, conv);
    }
    cases.add({"delta_scan", odd.name, batch.name()}, Modes::rounded, check_scan, batch, odd);
    for (const DeltaNet& net : {real, tiny, odd}) {
      cases.add({"state_commit", net.name, batch.name()}, Modes::rounded, check_journal, batch, net);
    }
    for (const DeltaNet& net : {real, tiny}) {
      cases.add({"chain", "delta", net.name, batch.name()}, Modes::both, check_delta_chain, batch, net, false);
    }
    cases.add({"chain", "delta", "journal", batch.name()}, Modes::rounded, check_delta_chain, batch, real, true);
  }
}

}  // namespace strata::conformance
