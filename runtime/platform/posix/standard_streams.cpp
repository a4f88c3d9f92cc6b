#include "runtime/platform/console/standard_streams.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <cstdio>

#include "runtime/platform/environment.hpp"

namespace strata {

void prepare_standard_streams() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);  // it takes the lowest free number
  }
}

bool wait_for_input(std::chrono::milliseconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&input, 1, static_cast<int>(patience.count())) > 0;
}

bool is_standard_input(const std::filesystem::path& path) {
  struct stat input {};
  struct stat file {};
  return ::fstat(STDIN_FILENO, &input) == 0 && ::stat(path.c_str(), &file) == 0 && input.st_dev == file.st_dev &&
         input.st_ino == file.st_ino;
}

bool is_terminal(StandardStream stream) { return ::isatty(static_cast<int>(stream)) != 0; }

std::FILE* open_input(const std::filesystem::path& path) { return std::fopen(path.c_str(), "rb"); }

void write_output(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw OutputClosed();
  throw std::runtime_error(fmt::format("cannot write to standard output: {}", std::generic_category().message(errno)));
}

void write_diagnostic(std::string_view text) { static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr)); }

bool obeys_escapes() { return is_terminal(StandardStream::error) && variable("TERM").value_or("dumb") != "dumb"; }

bool has_own_window() { return false; }

}  // namespace strata
