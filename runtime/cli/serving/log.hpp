// A server's standard error, which may stop taking text at any time: a pipe that nobody reads, a terminal after Ctrl-S,
// or Windows' console while text in it is selected. None of that may stop the server.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>

#include "runtime/platform/threads.hpp"

namespace strata::cli {

// Any thread may call it. Destruction waits until all is written.
class Log {
 public:
  // Returns once the text is written, unless standard error is stuck. Up to 1 MiB then waits, and the rest is left out
  // with a note.
  void write(std::string_view text);
  // As tell_user.
  void tell(std::string_view message);

 private:
  void write_waiting();

  std::mutex mutex_;
  std::condition_variable caught_up_;
  std::string waiting_;
  size_t left_out_messages_ = 0;
  bool is_writing_ = false;
  bool is_stuck_ = false;
  ThreadPool thread_{1};
};

}  // namespace strata::cli
