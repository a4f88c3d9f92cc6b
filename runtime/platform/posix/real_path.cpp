#include "runtime/platform/files/real_path.hpp"

namespace strata {

std::filesystem::path real_path(const std::filesystem::path& path) { return std::filesystem::canonical(path); }

}  // namespace strata
