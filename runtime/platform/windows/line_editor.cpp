#include "runtime/platform/console/line_editor.hpp"

#include <algorithm>
#include <vector>

#include "runtime/platform/console/standard_streams.hpp"

#include "runtime/platform/windows/win32.hpp"

namespace strata {
namespace {

bool has_typed_text(HANDLE input) {
  std::vector<INPUT_RECORD> events(16);
  DWORD count = 0;
  PeekConsoleInputW(input, events.data(), static_cast<DWORD>(events.size()), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown != 0 &&
           event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

}  // namespace

// The console edits the line, and keeps the history.
struct LineEditor::State {
  HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
  std::wstring piece = std::wstring(size_t{1} << 15, L'\0');  // its size limits a line that is edited
};

LineEditor::LineEditor() : state_(std::make_shared<State>()) {}

LineEditor::Status LineEditor::read(const std::string& prompt, const Interrupt& interrupt, std::string& line) {
  constexpr DWORD handler_ms = 100;  // Ctrl-C ends the read before its handler has run
  constexpr wchar_t ctrl_d = 4;
  constexpr wchar_t ctrl_z = 26;
  write_diagnostic(prompt);
  std::wstring text;
  do {
    CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << ctrl_d};
    DWORD got = 0;
    ReadConsoleW(state_->input, state_->piece.data(), static_cast<DWORD>(state_->piece.size()), &got, &control);
    text.append(state_->piece.data(), got);
    if (got == 0) Sleep(handler_ms);
    if (got == 0 || interrupt.raised() || text.front() == ctrl_d || text.front() == ctrl_z) {
      write_diagnostic("\n");
      return interrupt.raised() ? Status::interrupted : Status::ended;
    }
  } while (!text.ends_with(L'\n') || has_typed_text(state_->input));  // which is the rest of a paste
  std::erase_if(text, [](wchar_t letter) { return letter == L'\r' || letter == ctrl_d; });
  text.pop_back();
  line = win32::narrow(text);
  return Status::line;
}

}  // namespace strata
