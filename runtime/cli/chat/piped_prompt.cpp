#include "runtime/cli/chat/piped_prompt.hpp"

#include "runtime/cli/command.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/platform/console/standard_streams.hpp"

namespace strata::cli {

std::optional<std::string> prompt_with_piped_input(const Settings& settings, std::string_view separator) {
  std::optional<std::string> prompt = text_or_file("prompt", settings.prompt, settings.prompt_file);
  const std::optional<std::filesystem::path> file = settings.prompt_file;
  if (!prompt || is_terminal(StandardStream::input) || (file && is_standard_input(*file))) return prompt;
  // A slow command's output must not be lost, so there is no deadline.
  if (!wait_for_input(std::chrono::seconds(2))) {
    tell_user(
        "waiting for standard input, which goes before the prompt; if there is none, add </dev/null, or on Windows "
        "<NUL");
  }
  const std::string piped = read_text("-");
  return piped.empty() || prompt->empty() ? piped + *prompt : piped + std::string(separator) + *prompt;
}

}  // namespace strata::cli
