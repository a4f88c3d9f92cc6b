#include "runtime/cli/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace strata::cli {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
constexpr uint64_t progress_bar_columns = 24;

}  // namespace

Progress::Progress(WriteDiagnostic write)
    : write_(std::move(write)),
      on_terminal_(is_terminal(StandardStream::error)),
      interval_(std::chrono::milliseconds(on_terminal_ ? 100 : 10'000)) {}

void Progress::show(std::string_view step, uint64_t done, uint64_t total) {
  const std::lock_guard lock(mutex_);
  if (Clock::now() - shown_at_ < interval_) return;
  shown_at_ = Clock::now();
  const uint64_t percent = total == 0 ? 0 : std::min(done, total) * 100 / total;
  if (!on_terminal_)
    return write_(line_for_user(total == 0 ? std::string(step) : fmt::format("{}: {} %", step, percent)));
  const std::string bar(percent * progress_bar_columns / 100, '#');
  write_(fmt::format("{}[{:.<{}}] {:3} %  {}", erase_line, bar, progress_bar_columns, percent, step));
  line_is_drawn_ = true;
}

void Progress::clear() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(line_is_drawn_, false)) write_(erase_line);
}

}  // namespace strata::cli
