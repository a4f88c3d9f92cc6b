// An owned program: hosts build one and lend it out, plugins copy one in.
#pragma once

#include <strata/plugin.h>

#include <algorithm>
#include <cstring>
#include <strata/error.hpp>
#include <strata/formats.hpp>
#include <strata/op_traits.hpp>
#include <string>
#include <utility>
#include <vector>

namespace strata::sdk {

// Copies a size-prefixed struct of any minor version. Fields that the writer did not know are zero.
template <class Struct>
Struct read_sized(const void* from) {
  uint32_t size = 0;
  std::memcpy(&size, from, sizeof size);
  Struct copy{};
  std::memcpy(&copy, from, std::min<size_t>(size, sizeof copy));
  return copy;
}

class Program {
 public:
  // The flags, the sequences and the mailbox. Its size, values, ops and cuts are not used.
  strata_program settings{};

  Program() = default;

  explicit Program(const strata_program& lent) : settings(read_sized<strata_program>(&lent)) {
    for (uint32_t i = 0; i < settings.value_count; ++i) values_.push_back(read_sized<strata_value>(lent.values[i]));
    for (uint32_t i = 0; i < settings.op_count; ++i) ops_.push_back(read_op(*lent.ops[i]));
    cuts_.assign(lent.cuts, lent.cuts + settings.cut_count);
    check_indices();
  }

  strata_value_id external(strata_type type, uint32_t rows, uint32_t columns, const void* data) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): one struct describes inputs and outputs.
    values_.push_back({sizeof(strata_value), type, rows, columns, const_cast<void*>(data)});
    return static_cast<strata_value_id>(values_.size());
  }

  strata_value_id temporary(uint32_t rows, uint32_t columns, strata_type type = STRATA_TYPE_F32) {
    return external(type, rows, columns, nullptr);
  }

  // Appends an op, filling in its size and kind.
  template <class Op>
  void add(const Op& op) {
    AnyOp& added = ops_.emplace_back(op);
    std::get<Op>(added).op = {sizeof(Op), kind_of(added)};
  }

  // Starts a new segment with the next op, and returns its number.
  uint32_t cut() {
    cuts_.push_back(static_cast<uint32_t>(ops_.size()));
    return static_cast<uint32_t>(cuts_.size());
  }

  [[nodiscard]] const strata_value& value(strata_value_id id) const { return values_[id - 1]; }
  [[nodiscard]] const std::vector<strata_value>& values() const { return values_; }
  [[nodiscard]] const std::vector<AnyOp>& ops() const { return ops_; }
  [[nodiscard]] bool is_exact() const { return (settings.flags & STRATA_PROGRAM_EXACT) != 0; }
  [[nodiscard]] bool is_replayed() const { return (settings.flags & STRATA_PROGRAM_REPLAYED) != 0; }
  [[nodiscard]] size_t segment_count() const { return cuts_.size() + 1; }

  // The segment's first op, and the one after its last.
  [[nodiscard]] std::pair<size_t, size_t> segment(size_t index) const {
    if (index >= segment_count()) throw Error(STRATA_INVALID_ARGUMENT, "no segment " + std::to_string(index));
    return {index == 0 ? 0 : cuts_[index - 1], index == cuts_.size() ? ops_.size() : cuts_[index]};
  }

  // Calls `use` with the program as the ABI spells it, valid during that call.
  template <class Use>
  auto lend(Use&& use) const {
    std::vector<const strata_value*> values;
    std::vector<const strata_op*> ops;
    values.reserve(values_.size());
    ops.reserve(ops_.size());
    for (const strata_value& value : values_) values.push_back(&value);
    for (const AnyOp& op : ops_) ops.push_back(std::visit([](const auto& known) { return &known.op; }, op));
    strata_program lent = settings;
    lent.size = sizeof lent;
    lent.values = values.data();
    lent.value_count = static_cast<uint32_t>(values.size());
    lent.ops = ops.data();
    lent.op_count = static_cast<uint32_t>(ops.size());
    lent.cuts = cuts_.data();
    lent.cut_count = static_cast<uint32_t>(cuts_.size());
    return use(std::as_const(lent));
  }

 private:
  template <size_t Index = 0>
  static AnyOp read_op(const strata_op& op) {
    if constexpr (Index == std::variant_size_v<AnyOp>) {
      throw Error(STRATA_UNSUPPORTED, "op kind " + std::to_string(op.kind) + " is unknown; update the plugin");
    } else {
      if (op.kind == Index + 1) return read_sized<std::variant_alternative_t<Index, AnyOp>>(&op);
      return read_op<Index + 1>(op);
    }
  }

  void check_indices() const {
    for (const AnyOp& op : ops_) {
      const Operands used = operands(op);
      if (std::max(*std::max_element(used.inputs.begin(), used.inputs.end()),
                   *std::max_element(used.outputs.begin(), used.outputs.end())) > values_.size()) {
        throw Error(STRATA_INVALID_ARGUMENT, std::string(op_name(kind_of(op))) + " names a value that does not exist");
      }
    }
    if (!std::is_sorted(cuts_.begin(), cuts_.end()) || (!cuts_.empty() && cuts_.back() > ops_.size())) {
      throw Error(STRATA_INVALID_ARGUMENT, "cuts must be ascending op indices");
    }
  }

  std::vector<strata_value> values_;
  std::vector<AnyOp> ops_;
  std::vector<uint32_t> cuts_;
};

}  // namespace strata::sdk
