#include "runtime/cli/serving/log.hpp"

#include <fmt/format.h>
#include <chrono>
#include <utility>

#include "runtime/cli/messages.hpp"

namespace strata::cli {
namespace {

constexpr size_t most_waiting_bytes = size_t{1} << 20;
constexpr std::chrono::milliseconds patience{250};

}  // namespace

void Log::tell(std::string_view message) { write(line_for_user(message)); }

void Log::write(std::string_view text) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() < most_waiting_bytes) {
    waiting_ += text;
  } else {
    ++left_out_messages_;
  }
  if (!std::exchange(is_writing_, true)) thread_.post([this] { write_waiting(); });
  if (!is_stuck_ && !caught_up_.wait_for(lock, patience, [&] { return !is_writing_; })) is_stuck_ = true;
}

void Log::write_waiting() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    std::string text = std::exchange(waiting_, {});
    if (const size_t count = std::exchange(left_out_messages_, 0); count > 0)
      text += line_for_user(fmt::format("{} messages are left out here, since the log was not being read", count));
    lock.unlock();
    write_diagnostic(text);
    lock.lock();
  }
  is_writing_ = is_stuck_ = false;
  caught_up_.notify_all();
}

}  // namespace strata::cli
