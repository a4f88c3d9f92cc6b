// Turns ops into kernel launches, and gives the temporaries their places.
//
// A program is lowered twice. The first pass has no addresses: it learns which forms of each temporary are read,
// and for how long. The second, with the buffers placed, yields the launches. A buffer lives for whole steps,
// a step being an op with all that it fused, so no kernel can overwrite an input of its own step.
#pragma once

#include <functional>
#include <span>
#include <strata/placement.hpp>
#include <strata/program.hpp>
#include <vector>

#include "plugins/gpu/device/mailbox.hpp"
#include "plugins/gpu/device/rows.hpp"
#include "plugins/gpu/device/sequences.hpp"

namespace strata::gpu {

// Programs of up to this many rows are decode steps, which are bound by memory and by launches.
inline constexpr uint32_t step_rows_limit = 16;

// What every device offers a block.
inline constexpr uint32_t least_shared_bytes = 64U << 10;

// For grids and kernels alone: the workspace must be known without a device.
struct Capacity {
  uint32_t multiprocessors = 1;
  uint32_t block_shared_bytes = least_shared_bytes;
  bool has_fragments = false;  // its kernels were compiled with STRATA_GPU_FRAGMENTS
};

using Launch = std::function<vendor::Status(vendor::Stream stream, uint32_t wave)>;
using Segment = std::vector<Launch>;

template <class Arguments>
Launch bind_launch(void (*kernel)(Arguments), dim3 blocks, uint32_t threads, const Arguments& arguments,
                   size_t shared_bytes = 0) {
  return [=](vendor::Stream stream, [[maybe_unused]] uint32_t wave) {
    Arguments launched = arguments;
    if constexpr (requires { launched.wave; }) launched.wave = wave;
    return vendor::launch(kernel, blocks, threads, shared_bytes, stream, launched);
  };
}

// What timing a step must know of it.
struct Step {
  size_t first_op = 0;
  size_t end_op = 0;
  size_t end_launch = 0;              // in its segment
  Mailbox post{};                     // that was open before it
  const uint32_t* choices = nullptr;  // of its `experts` op
};

enum class Form : uint8_t { plain, f16, bf16, quantised };

struct Matrix {
  const uint8_t* data;
  strata_type type;
  uint32_t rows;
  uint32_t width;
  uint32_t row_bytes;

  static Matrix of(const void* data, strata_type type, uint32_t rows, uint32_t width) {
    return {static_cast<const uint8_t*>(data), type, rows, width, static_cast<uint32_t>(sdk::row_bytes(type, width))};
  }
};

class Lowering {
 public:
  static size_t workspace_bytes(const sdk::Program& program);
  // Lists the steps in `steps`, unless that is null.
  static std::vector<Segment> lower(const sdk::Program& program, std::span<std::byte> workspace,
                                    const Capacity& capacity, std::vector<Step>* steps = nullptr);

  [[nodiscard]] const strata_value& value(strata_value_id id) const { return program_.value(id); }
  [[nodiscard]] const strata_program& settings() const { return program_.settings; }
  [[nodiscard]] bool is_exact() const { return program_.is_exact(); }
  [[nodiscard]] bool is_temporary(strata_value_id id) const { return value(id).data == nullptr; }
  [[nodiscard]] const Capacity& capacity() const { return capacity_; }
  [[nodiscard]] uint32_t multiprocessors() const { return capacity_.multiprocessors; }
  [[nodiscard]] Sequences sequences() const { return {settings().sequences, settings().sequence_count}; }

  // ---- Fusing ----

  // The segment's next op, or the one so many after that, if it is an `Op`. Else null.
  template <class Op>
  [[nodiscard]] const Op* next(size_t skipped = 0) const {
    return next_op_ + skipped < segment_end_ ? std::get_if<Op>(&program_.ops()[next_op_ + skipped]) : nullptr;
  }
  // Makes the next ops a part of this step.
  void fuse_next(size_t count = 1) { next_op_ += count; }
  // For a temporary that is read just once, the op that does, if it is an `Op`. Else null.
  template <class Op>
  [[nodiscard]] const Op* only_reader(strata_value_id id) const {
    return is_temporary(id) && readers_[id].count == 1 ? std::get_if<Op>(readers_[id].last) : nullptr;
  }

  // ---- Operands ----

  // The plain form, to read or to write. Null for an operand that is left out.
  template <class Element = float>
  Element* data(strata_value_id id) {
    return static_cast<Element*>(plain(id));
  }
  Matrix matrix(strata_value_id id);
  // Adds one form of a value to `rows`. A conversion is launched unless its producer writes that form.
  Rows input(strata_value_id id, Form form, Rows rows = {});
  // For a kernel that stores through Rows::put. Without `in_whole_groups` of 32, it cannot quantise.
  Rows output(strata_value_id id, bool in_whole_groups = true);
  // For a value that is kept in one form only, which its reader must ask for.
  [[nodiscard]] bool has_form(strata_value_id id, Form form) const;
  Rows output_as(strata_value_id id, Form form);
  // For an `experts` result: a word for each row, set where the host computes it, and one more word. Null if no such op
  // wrote it.
  uint32_t* host_marks(strata_value_id id, bool is_writer);

  // ---- Buffers for this step alone ----

  template <class Element>
  Element* scratch(size_t count) {
    return static_cast<Element*>(use(next_scratch_++, count * sizeof(Element)));
  }
  Rows scratch_rows(size_t row_count, uint32_t width, Form form, Rows rows = {});

  // ---- The mailbox ----

  Mailbox begin_post();
  // That of the latest `post`; without flags before the first, or once its `join` has ended it.
  [[nodiscard]] const Mailbox& open_post() const { return open_post_; }
  void end_post() { open_post_ = {}; }

  template <class Arguments>
  void launch(void (*kernel)(Arguments), dim3 blocks, uint32_t threads, const Arguments& arguments,
              size_t shared_bytes = 0) {
    if (!is_placed() || blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return;
    segments_.back().push_back(bind_launch(kernel, blocks, threads, arguments, shared_bytes));
  }

 private:
  // Each value has these buffers, in this order; the first four are the forms.
  enum Part : uint8_t { scales_part = 4, marks_part, part_count };
  static size_t buffer_of(strata_value_id id, size_t part) { return size_t{id} * part_count + part; }

  struct Readers {
    uint32_t count = 0;
    const sdk::AnyOp* last = nullptr;
  };

  explicit Lowering(const sdk::Program& program);
  void run(std::vector<Step>* steps = nullptr);
  Step finished(Step begun);
  [[nodiscard]] bool is_placed() const { return !addresses_.empty(); }
  void* use(size_t buffer, size_t bytes);
  void* plain(strata_value_id id);
  Rows with_form(Rows rows, Form form, size_t elements, size_t buffer, size_t scales_buffer);
  Rows with_form(Rows rows, Form form, strata_value_id id);

  const sdk::Program& program_;
  Capacity capacity_;
  std::vector<Readers> readers_;          // by value
  std::vector<sdk::Lifetime> lifetimes_;  // by buffer
  std::vector<std::byte*> addresses_;     // by buffer; empty in the first pass
  std::vector<bool> is_written_;          // by buffer: some step so far writes it, if anyone reads it
  std::vector<Segment> segments_;
  size_t step_ = 0;
  size_t next_op_ = 0;
  size_t segment_end_ = 0;
  size_t next_scratch_ = 0;
  uint32_t post_count_ = 0;
  Mailbox open_post_{};
};

// Refuses a shape that no kernel handles.
inline void require(bool is_supported, const char* op, const std::string& limit) {
  if (!is_supported) throw sdk::Error(STRATA_UNSUPPORTED, std::string(op) + " needs " + limit + "; use --backend cpu");
}

}  // namespace strata::gpu
