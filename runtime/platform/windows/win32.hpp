// What every use of the Windows API needs: its text, its errors, its handles and its paths.
#pragma once

#include <windows.h>

// After <windows.h>, which they need.
#include <bcrypt.h>
#include <dxgi1_4.h>
#include <sddl.h>
#include <setupapi.h>
#include <shellapi.h>
#include <winhttp.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace strata::win32 {

// Between UTF-8 and UTF-16. What is invalid becomes U+FFFD.
std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

// Without a full stop.
std::string error_text(DWORD code = GetLastError());

// In the form that has no limit of 260 characters.
std::wstring long_path(const std::filesystem::path& path);
inline constexpr DWORD longest_path = 32'768;  // in UTF-16 units, with the terminator

// Each is NAME=VALUE.
std::vector<std::wstring> environment_entries();

struct Closer {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Closer>;

// One that must be reset by hand.
Handle make_event();

// A read that is under way, and that its end waits for. The file was opened for overlapped reads.
class Read {
 public:
  Read(HANDLE file, uint64_t offset, void* to, size_t bytes);
  Read(const Read&) = delete;
  Read& operator=(const Read&) = delete;
  ~Read() { finish(); }

  // The bytes that came.
  size_t finish();
  // Once it is finished; 0 also at the file's end.
  [[nodiscard]] DWORD error() const { return error_ == ERROR_HANDLE_EOF ? 0 : error_; }

 private:
  HANDLE file_;
  Handle done_ = make_event();
  OVERLAPPED request_{};
  DWORD error_ = 0;
  DWORD bytes_ = 0;
  bool is_pending_ = false;
};

}  // namespace strata::win32
