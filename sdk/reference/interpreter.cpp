#include <strata/placement.hpp>
#include <strata/reference/check.hpp>
#include <strata/reference/interpreter.hpp>
#include <strata/reference/ops.hpp>

namespace strata::reference {
namespace {

// For each `join`, the `experts` op that wrote its results, if there is one.
std::vector<std::optional<size_t>> find_writers(const sdk::Program& program) {
  std::vector<std::optional<size_t>> of_value(program.values().size() + 1);
  std::vector<std::optional<size_t>> of_join(program.ops().size());
  for (size_t step = 0; step < program.ops().size(); ++step) {
    const sdk::AnyOp& op = program.ops()[step];
    if (const auto* experts = std::get_if<strata_op_experts>(&op)) of_value[experts->results] = step;
    if (const auto* join = std::get_if<strata_op_join>(&op)) of_join[step] = of_value[join->results];
  }
  return of_join;
}

// A buffer for each value, then one for each op's Frame::on_host. Most are empty.
std::vector<sdk::Lifetime> find_lifetimes(const sdk::Program& program) {
  const size_t value_count = program.values().size();
  std::vector<sdk::Lifetime> buffers(value_count + program.ops().size());
  const auto writers = find_writers(program);
  for (size_t step = 0; step < program.ops().size(); ++step) {
    const sdk::Operands used = sdk::operands(program.ops()[step]);
    for (const strata_value_id id : used.outputs) {
      if (id == STRATA_NO_VALUE || program.value(id).data != nullptr) continue;
      buffers[id - 1] = {sdk::value_bytes(program.value(id)), step, step};
    }
    for (const strata_value_id id : used.inputs) {
      if (id != STRATA_NO_VALUE) buffers[id - 1].last_step = step;
    }
    if (const auto writer = writers[step]) {
      const strata_value_id results = std::get<strata_op_join>(program.ops()[step]).results;
      buffers[value_count + *writer] = {program.value(results).rows, *writer, step};
    }
  }
  return buffers;
}

}  // namespace

size_t Interpreter::workspace_bytes(const sdk::Program& program) {
  check_program(program);
  return sdk::place(find_lifetimes(program)).total_bytes;
}

Interpreter::Interpreter(sdk::Program program, std::span<std::byte> workspace)
    : program_(std::move(program)), values_(program_.values()) {
  check_program(program_);
  const auto buffers = find_lifetimes(program_);
  const sdk::Placement placement = sdk::place(buffers);
  if (placement.total_bytes > workspace.size()) {
    throw sdk::Error(STRATA_INVALID_ARGUMENT, "the program needs a workspace of " +
                                                  std::to_string(placement.total_bytes) + " bytes, but has " +
                                                  std::to_string(workspace.size()));
  }
  const auto address = [&](size_t buffer) { return workspace.data() + placement.offsets_bytes[buffer]; };
  for (size_t i = 0; i < values_.size(); ++i) {
    if (values_[i].data == nullptr) values_[i].data = address(i);
  }

  const auto writers = find_writers(program_);
  uint32_t post_count = 0;
  std::optional<uint32_t> post;
  for (size_t step = 0; step < program_.ops().size(); ++step) {
    const uint32_t kind = sdk::kind_of(program_.ops()[step]);
    if (kind == STRATA_OP_POST) post = post_count++;
    posts_.push_back(post);
    if (kind == STRATA_OP_JOIN) post.reset();
    const size_t buffer = values_.size() + writers[step].value_or(step);
    on_host_.emplace_back(reinterpret_cast<uint8_t*>(address(buffer)), buffers[buffer].bytes);
  }
}

Frame Interpreter::frame(size_t index, uint32_t wave) const {
  return {program_.settings, values_, wave, posts_[index], on_host_[index]};
}

void Interpreter::run(size_t segment, uint32_t wave) const {
  const auto ops = program_.segment(segment);
  for (size_t index = ops.first; index < ops.second; ++index) run_op(index, wave);
}

void Interpreter::run_op(size_t index, uint32_t wave) const {
  std::visit([&](const auto& op) { reference::run(op, frame(index, wave)); }, program_.ops()[index]);
}

}  // namespace strata::reference
