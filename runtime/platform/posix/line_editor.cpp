#include "runtime/platform/console/line_editor.hpp"

#include <histedit.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <string_view>

#include "runtime/platform/console/standard_streams.hpp"

namespace strata {
namespace {

constexpr int history_lines = 1000;

// Asks the terminal to mark pasted text, whose line ends would otherwise send it in pieces.
constexpr std::string_view mark_pastes = "\x1B[?2004h";
constexpr std::string_view stop_marking_pastes = "\x1B[?2004l";
constexpr const char* paste_start = "\\e[200~";
constexpr std::wstring_view paste_end = L"\x1B[201~";

EditLine* open_editor() {
  // In the C locale, which containers often have, libedit drops whatever is not ASCII.
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
  return el_init("strata", stdin, stderr, stderr);
}

// What libedit's callbacks know of the call of `read` that is under way.
struct LineRequest {
  std::string prompt;
  const Interrupt& interrupt;
  bool edits = false;  // which the user's ~/.editrc may turn off

  static LineRequest& of(EditLine* editor) {
    void* request = nullptr;
    el_get(editor, EL_CLIENTDATA, &request);
    return *static_cast<LineRequest*>(request);
  }
};

char* editor_prompt(EditLine* editor) { return LineRequest::of(editor).prompt.data(); }

bool terminal_reads_lines() {
  termios mode{};
  return ::tcgetattr(STDIN_FILENO, &mode) == 0 && (mode.c_lflag & ICANON) != 0;
}

// Follows a new width, and takes the terminal back from a shell that had it after Ctrl-Z. libedit's own signal handlers
// would, but they race with the editing, and crash, when they run on another thread.
void follow_terminal(EditLine* editor) {
  el_resize(editor);
  if (!LineRequest::of(editor).edits || !terminal_reads_lines()) return;
  el_set(editor, EL_PREP_TERM, 0);
  el_set(editor, EL_PREP_TERM, 1);
  if (obeys_escapes()) write_diagnostic(mark_pastes);
  el_set(editor, EL_REFRESH);
}

// libedit's own reader misses a signal that comes between two reads. Returns 1, or 0 if no character will come.
int read_typed_character(EditLine* editor, wchar_t* letter) {
  constexpr int patience_ms = 200;
  constexpr auto invalid = static_cast<size_t>(-1);
  constexpr auto unfinished = static_cast<size_t>(-2);
  std::mbstate_t state{};
  while (!LineRequest::of(editor).interrupt.raised()) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, patience_ms) <= 0) {
      follow_terminal(editor);
      continue;
    }
    char byte = 0;
    if (::read(STDIN_FILENO, &byte, 1) != 1) break;
    const size_t length = std::mbrtowc(letter, &byte, 1, &state);
    if (length == invalid) state = {};
    if (length != invalid && length != unfinished) return 1;
  }
  return 0;
}

unsigned char insert_paste(EditLine* editor, int /*key*/) {
  std::wstring text;
  for (wchar_t letter = 0, previous = 0; !text.ends_with(paste_end); previous = letter) {
    if (el_wgetc(editor, &letter) != 1) return CC_ERROR;
    if (letter != L'\n' || previous != L'\r') text += letter == L'\r' ? L'\n' : letter;
  }
  text.resize(text.size() - paste_end.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

}  // namespace

struct LineEditor::State {
  std::unique_ptr<History, void (*)(History*)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{open_editor(), el_end};
};

LineEditor::LineEditor() : state_(std::make_shared<State>()) {
  if (!state_->lines || !state_->editor)
    throw std::runtime_error("cannot set up line editing; pass a prompt with -p instead");
  HistEvent event;
  history(state_->lines.get(), &event, H_SETSIZE, history_lines);
  history(state_->lines.get(), &event, H_SETUNIQUE, 1);

  EditLine* editor = state_->editor.get();
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_HIST, history, state_->lines.get());
  el_set(editor, EL_PROMPT, editor_prompt);
  el_wset(editor, EL_GETCFN, read_typed_character);
  el_wset(editor, EL_ADDFN, L"paste", L"Insert pasted text", insert_paste);  // el_set would leak copies of both texts
  for (const auto& [key, action] : {std::pair{paste_start, "paste"},
                                    {"\\e[3~", "ed-delete-next-char"},
                                    {"\\e[1;5C", "em-next-word"},
                                    {"\\e[1;5D", "ed-prev-word"},
                                    {"^W", "ed-delete-prev-word"},
                                    {"^R", "em-inc-search-prev"}}) {
    el_set(editor, EL_BIND, key, action, nullptr);
  }
  el_source(editor, nullptr);  // the user's ~/.editrc
}

LineEditor::Status LineEditor::read(const std::string& prompt, const Interrupt& interrupt, std::string& line) {
  LineRequest request{prompt, interrupt};
  el_set(state_->editor.get(), EL_CLIENTDATA, &request);
  el_set(state_->editor.get(), EL_PREP_TERM,
         1);  // before the prompt shows, or the terminal would echo a quick key as well
  request.edits = !terminal_reads_lines();
  if (obeys_escapes()) write_diagnostic(mark_pastes);
  int bytes = 0;
  const char* typed = el_gets(state_->editor.get(), &bytes);
  if (obeys_escapes()) write_diagnostic(stop_marking_pastes);
  if (typed == nullptr || interrupt.raised()) {
    write_diagnostic("\n");
    return interrupt.raised() ? Status::interrupted : Status::ended;
  }
  line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(state_->lines.get(), &event, H_ENTER, line.c_str());
  return Status::line;
}

}  // namespace strata
