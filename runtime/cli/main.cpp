// Chooses the command, and turns every failure into one message and an exit status.
#include <fmt/format.h>
#include <strata/plugin.h>

#include <csignal>
#include <new>

#include "runtime/cli/command_line.hpp"
#include "runtime/cli/help.hpp"
#include "runtime/cli/streams.hpp"

namespace strata::cli {
namespace {

const Command& command_named(const std::string& name) {
  Names names;
  for (const Command& command : commands()) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  const auto closest = closest_name(name, names);
  throw UsageError(fmt::format("there is no command {}; {}", name,
                               closest ? fmt::format("did you mean {}?", *closest)
                                       : fmt::format("start with one of {}", fmt::join(names, ", "))));
}

std::string help_on(const std::vector<std::string>& topic) {
  if (topic.empty()) return program_help();
  return topic.front() == "settings" ? settings_page() : command_help(command_named(topic.front()));
}

ExitCode print(const std::string& text) {
  write_output(text);
  return ExitCode::success;
}

ExitCode dispatch(std::span<char*> words) {
  if (words.size() < 2) {
    write_diagnostic(program_help());
    return ExitCode::usage;
  }
  const std::string first = words[1];
  const std::vector<std::string> rest(words.begin() + 2, words.end());
  if (first == "help" || first == "--help" || first == "-h") return print(help_on(rest));
  if (first == "--version") {
    return print(fmt::format("strata {} (plugin ABI {}.{})\n", STRATA_VERSION, +STRATA_ABI_MAJOR, +STRATA_ABI_MINOR));
  }
  const Command& command = command_named(first);
  const std::optional<Invocation> invocation = parse_command_line(command, rest);
  return invocation ? command.execute(*invocation) : print(command_help(command));
}

ExitCode dispatch_and_report(std::span<char*> words) {
  try {
    return dispatch(words);
  } catch (const OutputClosed&) {
    return ExitCode::success;
  } catch (const UsageError& error) {
    tell_user(error.what());
    return ExitCode::usage;
  } catch (const std::bad_alloc&) {
    tell_user("out of memory; close other programs, lower --max-context or use a smaller model");
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
  return ExitCode::failure;
}

}  // namespace
}  // namespace strata::cli

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // a closed pipe is then an error of the write that meets it
  return static_cast<int>(strata::cli::dispatch_and_report({argv, static_cast<size_t>(argc)}));
}
