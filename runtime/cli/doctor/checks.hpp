// The checks of `strata doctor`. A speed counts as low at half of a typical desktop's.
#pragma once

#include "runtime/backend/registry.hpp"
#include "runtime/cli/doctor/report.hpp"
#include "runtime/library/hub/local/library.hpp"

namespace strata::cli {

void check_plugins(std::span<const backend::Candidate> candidates, Report& report);
// Its driver, memory, link and limit on pinning.
void check_card(const backend::Device& card, Report& report);
void check_ram_size(Report& report);
void check_ram_speed(const backend::Device& processor, Report& report);
void check_disk(const hub::Library& library, Report& report);

}  // namespace strata::cli
