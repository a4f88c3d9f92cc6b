#include "runtime/platform/environment.hpp"

#include <cstdlib>

#include "runtime/text/ascii.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {

std::vector<std::string> command_line_words(int /*count*/, char** /*words*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> all(CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> words;
  for (int i = 1; i < count; ++i) words.push_back(win32::narrow(all.get()[i]));
  return words;
}

std::optional<std::string> variable(const char* name) {
  const wchar_t* text = _wgetenv(win32::wide(name).c_str());
  const std::string value(ascii::trim(win32::narrow(text != nullptr ? text : L"")));
  return value.empty() ? std::nullopt : std::optional(value);
}

std::map<std::string, std::string> variables_starting_with(std::string_view prefix) {
  std::map<std::string, std::string> found;
  for (const std::wstring& entry : win32::environment_entries()) {
    const std::string name = win32::narrow(entry.substr(0, entry.find(L'=')));
    if (const auto value = name.starts_with(prefix) ? variable(name.c_str()) : std::nullopt) found[name] = *value;
  }
  return found;
}

std::filesystem::path with_home(const std::string& path) {
  const std::optional<std::string> home = variable("USERPROFILE");
  const bool is_in_home = home && (path.starts_with("~/") || path.starts_with("~\\"));
  return is_in_home ? std::filesystem::path(*home + path.substr(1)).make_preferred() : std::filesystem::path(path);
}

std::filesystem::path cache_home() { return variable("LOCALAPPDATA").value_or(""); }

std::filesystem::path xdg_cache_home() { return with_home(variable("XDG_CACHE_HOME").value_or("~/.cache")); }

std::filesystem::path service_home(const std::string& /*name*/) { return {}; }

// Not ProgramData, where any user could leave settings that load a plugin.
std::vector<std::filesystem::path> settings_homes() {
  const std::optional<std::string> roaming = variable("APPDATA");
  return roaming ? std::vector<std::filesystem::path>{*roaming} : std::vector<std::filesystem::path>{};
}

}  // namespace strata
