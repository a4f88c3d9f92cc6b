#include "runtime/platform/shared_library.hpp"

#include <boost/dll/library_info.hpp>
#include <stdexcept>

#include "runtime/platform/windows/win32.hpp"

namespace strata {

const std::string_view library_prefix;
const std::string_view library_extension = ".dll";

struct SharedLibrary::Loaded {
  std::unique_ptr<std::remove_pointer_t<HMODULE>, decltype(&FreeLibrary)> code{nullptr, FreeLibrary};
};

// Never from the working folder.
SharedLibrary::SharedLibrary(const std::filesystem::path& path) {
  const auto loaded = std::make_shared<Loaded>();
  loaded->code.reset(path.has_parent_path()
                         ? LoadLibraryExW(win32::long_path(path).c_str(), nullptr,
                                          LOAD_LIBRARY_SEARCH_SYSTEM32 | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR)
                         : LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32));
  if (!loaded->code) throw std::runtime_error(win32::error_text());
  loaded_ = loaded;
}

void* SharedLibrary::address_of(const char* name) const {
  return reinterpret_cast<void*>(GetProcAddress(loaded_->code.get(), name));
}

std::vector<std::string> library_sections(const std::filesystem::path& path) {
  return boost::dll::library_info(path).sections();
}

std::filesystem::path program_path() {
  std::wstring path(win32::longest_path, L'\0');
  path.resize(GetModuleFileNameW(nullptr, path.data(), win32::longest_path));
  return path;
}

std::filesystem::path installation_folder() { return program_path().parent_path(); }

}  // namespace strata
