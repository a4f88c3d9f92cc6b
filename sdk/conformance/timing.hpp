// How fast a plugin runs a program.
#pragma once

#include <strata/program.hpp>

#include "sdk/conformance/mirror.hpp"

namespace strata::conformance {

// The memory that one launch must read or write at the least. The program's addresses are the host's.
uint64_t traffic_bytes(const sdk::Program& program);

// The mean time of a launch of the first segment, over many launches in a row.
double time_launches(const Target& target, strata_executable* executable);

}  // namespace strata::conformance
