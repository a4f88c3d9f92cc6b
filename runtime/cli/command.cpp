#include "runtime/cli/command.hpp"

#include <fmt/format.h>

#include <array>

#include "runtime/cli/messages.hpp"

namespace strata::cli {

std::span<const Command> commands() {
  static constexpr std::array all{
      Command{"run", "MODEL", "[-p TEXT]", "Chat with the model, or stream its answer to one prompt.", run_command,
              IfAbsent::download},
      Command{"serve", "[MODEL]", "", "Answer HTTP requests, with that model or with any that is here.", serve_command,
              IfAbsent::download},
      Command{.name = "launch",
              .argument = "CLIENT",
              .summary = "Run claude, codex or opencode on a model here, or --print a client's settings.",
              .execute = launch_command,
              .passes_arguments_on = true},
      Command{"pull", "OWNER/REPO[:QUANT]", "", "Download a model from Hugging Face, or resume or check one.",
              pull_command},
      Command{"rm", "NAME", "", "Delete a model that was downloaded.", rm_command},
      Command{"models", "", "", "List the models here, and how each size of Qwen3.8-Flash-Next would fit.",
              models_command},
      Command{"inspect", "MODEL", "", "Show a file's keys and tensor types.", inspect_command},
      Command{"config", "[MODEL]", "", "Print the effective settings, and where each came from.", config_command,
              IfAbsent::keep_name},
      Command{"plan", "MODEL", "", "Show what would go where in memory, and estimate the speed.", plan_command},
      Command{"bench", "MODEL", "", "Measure the speeds on this machine, and show where the time goes.", bench_command},
      Command{"devices", "", "", "List the plugins and devices, and why any is passed over.", devices_command},
      Command{"doctor", "", "", "Check this PC, say what holds it back, and print a report.", doctor_command},
      Command{"check-plugin", "PATH", "", "Check a plugin against the reference ops. It needs no model.",
              check_plugin_command},
      Command{"logits", "MODEL", "--tokens IDS --out FILE", "Write each position's logits as raw float32.",
              logits_command},
      Command{"perplexity", "MODEL", "", "Measure how well the model predicts a prompt, or standard input.",
              perplexity_command},
      Command{"tokenize", "MODEL", "", "Print the token ids of a prompt, or of standard input.", tokenize_command},
      Command{"convert", "FOLDER", "--out FILE", "Convert a safetensors checkpoint to GGUF.", convert_command},
      Command{"completion", "SHELL", "", "Print the completion script for bash, fish or zsh.", completion_command},
  };
  return all;
}

const Command* find_command(std::string_view name) {
  for (const Command& command : commands()) {
    if (command.name == name) return &command;
  }
  return nullptr;
}

bool takes_model(const Command& command) { return command.argument == "MODEL" || command.argument == "[MODEL]"; }

std::string synopsis(const Command& command) {
  std::string text = "strata";
  for (const std::string_view part : {command.name, command.argument, command.required_flags}) {
    if (!part.empty()) text += fmt::format(" {}", part);
  }
  return command.passes_arguments_on ? text + " [-- ARGS]" : text;
}

std::optional<std::string> text_or_file(std::string_view name, const std::optional<std::string>& text,
                                        const std::optional<std::filesystem::path>& file) {
  if (!file) return text;
  if (text) throw UsageError(fmt::format("pass either --{0} or --{0}-file, not both", name));
  return read_text(*file);
}

std::filesystem::path output_path(const Invocation& invocation) {
  const std::optional<std::filesystem::path> out = invocation.settings.out;
  if (!out) throw UsageError("name the file to write with --out FILE");
  for (const auto& input : {invocation.argument, invocation.settings.tokens_file.value_or("")}) {
    std::error_code missing;
    if (std::filesystem::equivalent(*out, input, missing)) {
      throw UsageError(fmt::format("--out would overwrite the input {}; name another file", input.string()));
    }
  }
  if (!std::filesystem::exists(*out)) return *out;
  // The finished file is renamed into place, which would replace a device, a pipe or a link.
  if (!std::filesystem::is_regular_file(*out)) {
    throw UsageError(fmt::format("--out must name an ordinary file, which {} is not", out->string()));
  }
  return std::filesystem::canonical(*out);
}

}  // namespace strata::cli
