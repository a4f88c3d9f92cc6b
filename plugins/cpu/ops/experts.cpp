// Experts, as one product for each matrix over all the rows that chose it.
#include <algorithm>
#include <strata/reference/math.hpp>

#include "plugins/cpu/ops/products.hpp"

namespace strata::cpu {
namespace {

// Results are computed this many at a time, so that what lies between the products stays in the caches.
constexpr size_t expert_batch_rows = 768;

struct ExpertScratch {
  Operand x;
  uint32_t* results;  // the rows of the results that this wave computes, by expert
  Floats gate;
  Floats up;
  Operand hidden;
  uint32_t* inputs;  // the row of x for each result of a batch
  Product* products;

  ExpertScratch(Arena& arena, const strata_op_experts& op, const Frame& frame)
      : x(arena, frame, op.gate_up_type, frame.floats(op.x).rows, frame.floats(op.x).columns),
        results(arena.take<uint32_t>(frame.floats(op.results).rows)),
        gate(arena.floats(std::min(expert_batch_rows, frame.floats(op.results).rows), op.expert_width)),
        up(arena.floats(gate.rows, gate.columns)),
        hidden(arena, frame, op.down_type, gate.rows, gate.columns),
        inputs(arena.take<uint32_t>(gate.rows)),
        products(arena.take<Product>(2 * gate.rows)) {
    hidden.use(up);
  }
};

void compute_batch(const strata_op_experts& op, const Frame& frame, const Context& context,
                   const ExpertScratch& scratch, std::span<const uint32_t> batch) {
  const auto choices = frame.integers(op.choices);
  const Floats results = frame.floats(op.results);
  const size_t width = op.expert_width;
  for (size_t i = 0; i < batch.size(); ++i) scratch.inputs[i] = batch[i] / choices.columns;

  // Calls add(place, first, rows) for each expert's run of the batch, and computes the products that it lists.
  Product* next = nullptr;
  const auto multiply_each = [&](auto add) {
    next = scratch.products;
    for (size_t first = 0, end = 0; first < batch.size(); first = end) {
      const int32_t expert = choices.data[batch[first]];
      while (end < batch.size() && choices.data[batch[end]] == expert) ++end;
      add(op.places[expert], first, end - first);
    }
    multiply(context, {scratch.products, next});
  };

  multiply_each([&](const strata_expert_place& place, size_t first, size_t rows) {
    const auto project = [&](const void* matrix, Floats out) {
      *next++ = scratch.x.times({op.gate_up_type, matrix, width, results.columns}, 0, rows,
                                rows_of(slice(out, first, rows)), scratch.inputs + first);
    };
    project(place.gate, scratch.gate);
    project(place.up, scratch.up);
  });
  context.pool.for_each(batch.size(), 3 * width, [&](size_t i) {
    context.kernels.silu_gate(scratch.gate[i].data(), scratch.up[i].data(), width, scratch.up[i].data());
    scratch.hidden.set_row(context.kernels, i);
  });
  multiply_each([&](const strata_expert_place& place, size_t first, size_t rows) {
    Rows out = rows_of(results);
    out.indices = &batch[first];
    *next++ = scratch.hidden.times({op.down_type, place.down, results.columns, width}, first, rows, out);
  });
}

}  // namespace

size_t scratch_bytes(const strata_op_experts& op, const sdk::Program& program) {
  return measure<ExpertScratch>(op, program);
}

void run(const strata_op_experts& op, const Frame& frame, const Context& context) {
  if (!reference::begin_experts(op, frame)) return;
  Arena arena(context.scratch);
  ExpertScratch scratch(arena, op, frame);
  const auto choices = frame.integers(op.choices).all();
  size_t count = 0;
  for (uint32_t row = 0; row < choices.size(); ++row) {
    if (op.places[choices[row]].wave == frame.wave) scratch.results[count++] = row;
  }
  if (count == 0) return;
  std::sort(scratch.results, scratch.results + count,
            [&](uint32_t a, uint32_t b) { return std::pair(choices[a], a) < std::pair(choices[b], b); });
  scratch.x.set(context, frame.floats(op.x));
  for (size_t first = 0; first < count; first += expert_batch_rows) {
    compute_batch(op, frame, context, scratch, {scratch.results + first, std::min(expert_batch_rows, count - first)});
  }
}

void run(const strata_op_join& op, const Frame& frame, const Context& context) {
  reference::begin_join(op, frame);
  const Floats weights = frame.floats(op.weights);
  const Floats shared = frame.floats(op.shared);
  const Floats shared_gate = frame.floats(op.shared_gate);
  const Floats out = frame.floats(op.out);
  context.pool.for_each(out.rows, weights.columns * out.columns, [&](size_t t) {
    const auto add = [&](float weight, Floats from, size_t row) {
      context.kernels.combine(1, out[t].data(), weight, from[row].data(), out.columns, out[t].data());
    };
    std::fill_n(out[t].data(), out.columns, 0.0F);
    for (size_t row = t * weights.columns; row < (t + 1) * weights.columns; ++row) {
      add(weights.data[row], frame.floats(frame.is_on_host(row) ? op.host_results : op.results), row);
    }
    if (shared) add(shared_gate ? reference::sigmoid(shared_gate.data[t]) : 1, shared, t);
  });
}

}  // namespace strata::cpu
