#include "runtime/platform/programs.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <sstream>

#include "runtime/platform/environment.hpp"
#include "runtime/text/ascii.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {
namespace {

namespace fs = std::filesystem;

// As the C library reads it back. For cmd.exe a quote is doubled, so that no part of the word lies outside quotes.
std::string quoted_word(const std::string& word, bool is_for_script) {
  if (is_for_script && word.find_first_of("%\r\n") != std::string::npos)
    throw std::runtime_error(
        "a percent sign or a line end cannot be passed to a .cmd script; leave it out, or install the program's .exe");
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') text.append(backslashes, '\\') += is_for_script ? '"' : '\\';
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

std::wstring environment_for(const ProgramCall& call) {
  std::map<std::string, std::wstring> entries;  // by name, whose case does not count
  for (const std::wstring& entry : win32::environment_entries())
    entries[ascii::lower(win32::narrow(entry.substr(0, entry.find(L'=', 1))))] = entry;
  for (const auto& [name, value] : call.variables) {
    entries.erase(ascii::lower(name));
    if (value) entries[ascii::lower(name)] = win32::wide(name + "=" + *value);
  }
  std::wstring block;
  for (const auto& [name, entry] : entries) block += entry + L'\0';
  return block;
}

win32::Handle inheritable(HANDLE handle) {
  HANDLE copy = nullptr;
  DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, TRUE, DUPLICATE_SAME_ACCESS);
  return win32::Handle(copy);
}

// It inherits its three streams, and nothing else, such as the server's port.
win32::Handle spawn(const ProgramCall& call, HANDLE output, HANDLE error) {
  fs::path program = find_program(call.words.front());
  const bool is_script = ascii::lower(program.extension().string()) != ".exe";
  std::string line = quoted_word(program.string(), is_script);
  for (size_t i = 1; i < call.words.size(); ++i) line += " " + quoted_word(call.words[i], is_script);
  if (is_script) {
    program = fs::path(variable("SystemRoot").value_or("C:\\Windows")) / "System32" / "cmd.exe";
    line = fmt::format(R"(cmd.exe /d /v:off /s /c "{}")", line);
  }
  const std::array streams{inheritable(GetStdHandle(STD_INPUT_HANDLE)), inheritable(output), inheritable(error)};
  std::vector<HANDLE> inherited;
  for (const win32::Handle& stream : streams) {
    if (stream) inherited.push_back(stream.get());
  }
  SIZE_T bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &bytes);
  std::vector<std::byte> room(bytes);
  STARTUPINFOEXW start{.StartupInfo = {.cb = sizeof start,
                                       .dwFlags = STARTF_USESTDHANDLES,
                                       .hStdInput = streams[0].get(),
                                       .hStdOutput = streams[1].get(),
                                       .hStdError = streams[2].get()},
                       .lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(room.data())};
  InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes);
  const std::unique_ptr<_PROC_THREAD_ATTRIBUTE_LIST, decltype(&DeleteProcThreadAttributeList)> attributes(
      start.lpAttributeList, DeleteProcThreadAttributeList);
  UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                            static_cast<void*>(inherited.data()), inherited.size() * sizeof(HANDLE), nullptr, nullptr);
  PROCESS_INFORMATION child{};
  if (CreateProcessW(program.c_str(), win32::wide(line).data(), nullptr, nullptr, TRUE,
                     CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT, environment_for(call).data(), nullptr,
                     &start.StartupInfo, &child) == 0) {
    const std::string cause = win32::error_text();
    throw std::runtime_error(fmt::format("cannot start {}: {}", program.string(), cause));
  }
  CloseHandle(child.hThread);
  return win32::Handle(child.hProcess);
}

int status_of(const win32::Handle& process) {
  DWORD status = 0;
  GetExitCodeProcess(process.get(), &status);
  return static_cast<int>(status);
}

BOOL WINAPI ignore_keys(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT ? TRUE : FALSE; }

// Typographic single quotes end a text too.
std::string powershell_word(const std::string& word) {
  std::wstring text;
  for (const wchar_t letter : win32::wide(word))
    text.append(letter == L'\'' || (letter >= 0x2018 && letter <= 0x201B) ? 2 : 1, letter);
  return "'" + win32::narrow(text) + "'";
}

}  // namespace

// Never from the working folder, which may be a stranger's repository.
fs::path find_program(const std::string& name) {
  if (fs::path(name).has_parent_path()) return name;
  std::istringstream folders(variable("PATH").value_or(""));
  for (std::string folder; std::getline(folders, folder, ';');) {
    std::erase(folder, '"');
    for (const char* extension : {".exe", ".cmd", ".bat"}) {
      fs::path program = fs::path(folder) / (name + extension);
      if (std::error_code none; !folder.empty() && fs::is_regular_file(program, none)) return program;
    }
  }
  throw ProgramMissing(fmt::format("there is no program {} on the PATH; install it", name));
}

int run_in_foreground(const ProgramCall& call, const fs::path& log) {
  HANDLE terminal = GetStdHandle(STD_ERROR_HANDLE);
  const win32::Handle child = spawn(call, GetStdHandle(STD_OUTPUT_HANDLE), terminal);
  SetConsoleCtrlHandler(ignore_keys, TRUE);
  const win32::Handle file(CreateFileW(win32::long_path(log).c_str(), FILE_APPEND_DATA,
                                       FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, OPEN_ALWAYS,
                                       FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!log.empty()) SetStdHandle(STD_ERROR_HANDLE, file.get());
  WaitForSingleObject(child.get(), INFINITE);
  SetStdHandle(STD_ERROR_HANDLE, terminal);
  SetConsoleCtrlHandler(ignore_keys, FALSE);
  return status_of(child);
}

ProgramOutcome run_captured(const ProgramCall& call, std::chrono::milliseconds patience) {
  constexpr DWORD most_bytes = 1 << 20;
  constexpr DWORD pause_ms = 20;
  std::array<HANDLE, 2> ends{};
  if (CreatePipe(ends.data(), &ends[1], nullptr, 0) == 0)
    throw std::runtime_error("cannot make a pipe: " + win32::error_text());
  const win32::Handle from_child(ends[0]);
  const win32::Handle child = spawn(call, win32::Handle(ends[1]).get(), ends[1]);
  ProgramOutcome outcome;
  for (const auto deadline = std::chrono::steady_clock::now() + patience;
       std::chrono::steady_clock::now() < deadline;) {
    const bool has_ended = WaitForSingleObject(child.get(), pause_ms) == WAIT_OBJECT_0;
    for (DWORD bytes = 0; PeekNamedPipe(from_child.get(), nullptr, 0, nullptr, &bytes, nullptr) != 0 && bytes > 0;) {
      std::string piece(bytes, '\0');
      ReadFile(from_child.get(), piece.data(), bytes, &bytes, nullptr);
      if (outcome.output.size() < most_bytes) outcome.output.append(piece, 0, bytes);
    }
    if (has_ended) return {status_of(child), outcome.output};
  }
  TerminateProcess(child.get(), 1);
  return outcome;
}

bool open_in_browser(const std::string& address) {
  constexpr INT_PTR last_error_code = 32;
  return reinterpret_cast<INT_PTR>(ShellExecuteW(nullptr, L"open", win32::wide(address).c_str(), nullptr, nullptr,
                                                 SW_SHOWNORMAL)) > last_error_code;
}

// For PowerShell 7.3 or later, which passes quotes on.
std::string shell_text(const ProgramCall& call) {
  std::string text;
  for (const auto& [name, value] : call.variables) {
    if (value || variable(name.c_str()))
      text += fmt::format("$env:{} = {}\n", name, value ? powershell_word(*value) : "$null");
  }
  text += call.words.front();
  for (size_t i = 1; i < call.words.size(); ++i) text += " " + powershell_word(call.words[i]);
  return text;
}

}  // namespace strata
