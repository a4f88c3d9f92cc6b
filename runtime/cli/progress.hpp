// Shows on standard error how far a long step has come.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "runtime/cli/messages.hpp"

namespace strata::cli {

// On a terminal it redraws one line, and leaves nothing behind. Elsewhere it prints a line every ten seconds. A step
// that is over quickly shows nothing. Any thread may call it.
class Progress {
 public:
  explicit Progress(WriteDiagnostic write = write_diagnostic);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // A `total` of 0 is unknown.
  void show(std::string_view step, uint64_t done, uint64_t total);
  // Call it before printing anything else.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  WriteDiagnostic write_;
  std::mutex mutex_;
  bool on_terminal_;
  Clock::duration interval_;
  Clock::time_point shown_at_ = Clock::now();
  bool line_is_drawn_ = false;
};

}  // namespace strata::cli
