// Where a path leads.
#pragma once

#include <filesystem>

namespace strata {

// As std::filesystem::canonical, which on Windows follows neither links nor junctions. Only for comparing, since it may
// be spelt unusually.
std::filesystem::path real_path(const std::filesystem::path& path);

}  // namespace strata
