// The commands of the program. Each has a file in commands/.
#pragma once

#include <span>

#include "runtime/settings/file.hpp"

namespace strata::cli {

using settings::Settings;
using settings::UsageError;

// `launch` ends with its client's, which may be any.
enum class ExitCode { success = 0, failure = 1, usage = 2, interrupted = 130 };

struct Invocation {
  std::filesystem::path argument;      // such as the model
  std::vector<std::string> passed_on;  // to another program
  settings::Layers layers;
  settings::SettingsFile file;
  Settings settings;  // what the layers come to
};

// What a command does with the name of a model that has not been downloaded.
enum class IfAbsent : uint8_t { fail, download, keep_name };

struct Command {
  std::string_view name;
  std::string_view argument;  // its placeholder, in brackets if it is optional; empty if there is none
  std::string_view required_flags;
  std::string_view summary;
  ExitCode (*execute)(const Invocation&);
  IfAbsent if_absent = IfAbsent::fail;
  bool passes_arguments_on = false;  // those after "--"
};

std::span<const Command> commands();
// Null if there is none of that name.
const Command* find_command(std::string_view name);

bool takes_model(const Command& command);

// Such as "strata convert FOLDER --out FILE".
std::string synopsis(const Command& command);

ExitCode run_command(const Invocation& invocation);
ExitCode serve_command(const Invocation& invocation);
ExitCode launch_command(const Invocation& invocation);
ExitCode rm_command(const Invocation& invocation);
ExitCode doctor_command(const Invocation& invocation);
ExitCode pull_command(const Invocation& invocation);
ExitCode models_command(const Invocation& invocation);
ExitCode inspect_command(const Invocation& invocation);
ExitCode config_command(const Invocation& invocation);
ExitCode plan_command(const Invocation& invocation);
ExitCode bench_command(const Invocation& invocation);
ExitCode devices_command(const Invocation& invocation);
ExitCode check_plugin_command(const Invocation& invocation);
ExitCode logits_command(const Invocation& invocation);
ExitCode perplexity_command(const Invocation& invocation);
ExitCode tokenize_command(const Invocation& invocation);
ExitCode convert_command(const Invocation& invocation);
ExitCode completion_command(const Invocation& invocation);

// The text of the flag `name`, or that of the file named by the flag `name`-file. Throws UsageError if both are given.
std::optional<std::string> text_or_file(std::string_view name, const std::optional<std::string>& text,
                                        const std::optional<std::filesystem::path>& file);

// Throws UsageError if --out is missing, or names one of the command's inputs.
std::filesystem::path output_path(const Invocation& invocation);

}  // namespace strata::cli
