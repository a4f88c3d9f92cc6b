// Runs a program over host memory, op by op. A plugin can start with this and replace one op at a time.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <strata/program.hpp>
#include <strata/reference/frame.hpp>
#include <vector>

namespace strata::reference {

class Interpreter {
 public:
  // Both check the program. Temporaries are plain matrices in the workspace.
  static size_t workspace_bytes(const sdk::Program& program);
  Interpreter(sdk::Program program, std::span<std::byte> workspace);

  void run(size_t segment, uint32_t wave = 0) const;
  void run_op(size_t index, uint32_t wave) const;

  [[nodiscard]] const sdk::Program& program() const { return program_; }
  // Temporaries have their addresses here.
  [[nodiscard]] std::span<const strata_value> values() const { return values_; }
  // For running op `index` some other way.
  [[nodiscard]] Frame frame(size_t index, uint32_t wave) const;

 private:
  sdk::Program program_;
  std::vector<strata_value> values_;
  std::vector<std::optional<uint32_t>> posts_;  // for each op
  std::vector<std::span<uint8_t>> on_host_;     // for each op
};

}  // namespace strata::reference
