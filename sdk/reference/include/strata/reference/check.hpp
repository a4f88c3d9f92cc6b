// Checks a program against the shapes and rules of strata/ops.h, so that kernels need not.
#pragma once

#include <strata/program.hpp>

namespace strata::reference {

// Throws sdk::Error, naming the op, the operand and both shapes. Of the program's addresses, it looks only at
// whether a value's is NULL, so it serves `workspace_bytes` as well as `prepare`, on any device.
void check_program(const sdk::Program& program);

}  // namespace strata::reference
