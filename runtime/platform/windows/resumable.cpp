#include "runtime/platform/files/resumable.hpp"

#include <fmt/core.h>
#include <utility>

#include "runtime/platform/files/file.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {
namespace {

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
  const std::string cause = win32::error_text();
  throw FileError(fmt::format("cannot write {}: {}; mend that, and the same command resumes", path.string(), cause));
}

}  // namespace

AppendFile::AppendFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(
          HandleToLong(CreateFileW(win32::long_path(path_).c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                   nullptr, OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr))) {
  if (descriptor_ == -1) fail_to_write(path_);
  SetFilePointerEx(LongToHandle(descriptor_), {}, nullptr, FILE_END);
}

AppendFile::~AppendFile() { CloseHandle(LongToHandle(descriptor_)); }

void AppendFile::append(std::string_view bytes) const {
  for (DWORD written = 0; !bytes.empty(); bytes.remove_prefix(written)) {
    if (WriteFile(LongToHandle(descriptor_), bytes.data(), static_cast<DWORD>(bytes.size()), &written, nullptr) == 0)
      fail_to_write(path_);
  }
}

void AppendFile::flush() const {
  if (FlushFileBuffers(LongToHandle(descriptor_)) == 0) fail_to_write(path_);
}

// A file that one process at a time can have open, and that goes with its handle.
FolderLock::FolderLock(const std::filesystem::path& folder, const std::function<void()>& on_wait) : FolderLock(-1) {
  constexpr DWORD pause_ms = 200;
  for (bool has_waited = false;; Sleep(pause_ms)) {
    descriptor_ = HandleToLong(CreateFileW(win32::long_path(folder / ".lock").c_str(), GENERIC_WRITE, 0, nullptr,
                                           OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL | FILE_FLAG_DELETE_ON_CLOSE, nullptr));
    if (descriptor_ != -1) return;
    if (GetLastError() != ERROR_SHARING_VIOLATION) fail_to_write(folder);
    if (!std::exchange(has_waited, true)) on_wait();
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ != -1) CloseHandle(LongToHandle(descriptor_));
}

}  // namespace strata
