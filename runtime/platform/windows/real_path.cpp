#include "runtime/platform/files/real_path.hpp"

#include <fmt/core.h>

#include "runtime/platform/files/file.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {

// By the volume's device, since not every volume has a drive letter.
std::filesystem::path real_path(const std::filesystem::path& path) {
  const win32::Handle file(CreateFileW(win32::long_path(path).c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE, nullptr,
                                       OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  std::wstring real(win32::longest_path, L'\0');
  real.resize(GetFinalPathNameByHandleW(file.get(), real.data(), win32::longest_path, VOLUME_NAME_NT));
  if (real.empty()) throw FileError(fmt::format("cannot follow {}: {}", path.string(), win32::error_text()));
  return real;
}

}  // namespace strata
