// A prepared program.
#pragma once

#include <strata/reference/interpreter.hpp>

#include "plugins/cpu/device.hpp"

namespace strata::cpu {

// The workspace holds the scratch of one op at a time, and then the temporaries as the interpreter places them.
class Executable {
 public:
  static size_t workspace_bytes(const sdk::Program& program);
  Executable(Device& device, const sdk::Program& program, std::span<std::byte> workspace);

  void run(size_t segment, uint32_t wave) const;

 private:
  Device& device_;
  std::byte* scratch_;
  reference::Interpreter interpreter_;
};

}  // namespace strata::cpu
