// The only file that includes CLI11.
#include "runtime/cli/arguments/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "runtime/cli/arguments/llama_cpp_flags.hpp"
#include "runtime/cli/arguments/original_engine.hpp"

namespace strata::cli {
namespace {

using Flags = std::vector<std::pair<const settings::Setting*, const CLI::Option*>>;

const CLI::Option* add_flag_for(CLI::App& app, const settings::Setting& setting) {
  if (setting.type == settings::SettingType::flag)
    return app.add_flag(fmt::format("--{0},--no-{0}{{false}}", setting.name));
  const std::string short_form = setting.short_flag != 0 ? fmt::format("-{},", setting.short_flag) : "";
  return app.add_option(fmt::format("{}--{}", short_form, setting.name))->take_all();
}

Flags add_flags(CLI::App& app, const Command& command) {
  Flags flags;
  for (const settings::Setting* setting : settings::settings_of(command.name))
    flags.emplace_back(setting, add_flag_for(app, *setting));
  return flags;
}

// Before parsing, which would read -ngl as -n with a value.
void refuse_llama_cpp_flags(std::span<const std::string> words, const Command& command) {
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const std::string typed = words[i].substr(0, words[i].find('='));
    const settings::Setting* ours = settings::find_flag(typed);
    if (ours != nullptr && settings::used_by(*ours, command.name)) {
      if (ours->type != settings::SettingType::flag && typed == words[i]) ++i;
    } else if (const auto advice = advice_on_llama_cpp_flag(typed)) {
      throw UsageError(fmt::format("{} is a flag of llama.cpp; {}", typed, *advice));
    }
  }
}

std::string explain_unknown_flag(const std::string& argument, const Command& command, const Flags& flags) {
  const std::string typed = argument.substr(0, argument.find('='));
  const std::string name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  if (const settings::Setting* other = settings::find_setting(name);
      other != nullptr && !settings::used_by(*other, command.name)) {
    return fmt::format("{} has no flag {}; it belongs to {}", command.name, typed, fmt::join(other->commands, ", "));
  }
  if (const auto advice = advice_on_original_flag(typed)) {
    return fmt::format("{} is a flag of the original engine; {}", typed, *advice);
  }
  settings::Names names;
  for (const auto& flag : flags) names.push_back(flag.first->name);
  const auto closest = settings::closest_name(name, names);
  return fmt::format("{} has no flag {}; {}", command.name, typed,
                     closest ? fmt::format("did you mean --{}?", *closest)
                             : fmt::format("`strata {} --help` lists them", command.name));
}

// Takes the command's argument from what no flag claimed.
std::optional<std::string> positional_argument(std::vector<std::string> unclaimed, const Command& command,
                                               const Flags& flags) {
  const auto end_of_flags = std::find(unclaimed.begin(), unclaimed.end(), "--");
  for (auto word = unclaimed.begin(); word != end_of_flags; ++word) {
    if (word->size() > 1 && word->starts_with('-')) throw UsageError(explain_unknown_flag(*word, command, flags));
  }
  if (end_of_flags != unclaimed.end()) unclaimed.erase(end_of_flags);
  const size_t expected = command.argument.empty() ? 0 : 1;
  if (unclaimed.size() > expected) {
    throw UsageError(
        fmt::format("'{}' is one argument too many; the form is `{}`, with quotes around text that has spaces",
                    unclaimed[expected], synopsis(command)));
  }
  return unclaimed.empty() ? std::nullopt : std::optional(unclaimed.front());
}

// An empty word, as from a shell variable that is not set, does not ask for the default model.
std::string argument_or_default(const std::optional<std::string>& given, const Command& command,
                                const Settings& settings) {
  const std::string fallback = takes_model(command) ? settings.default_model.value_or("").string() : "";
  std::string argument = given.value_or(fallback);
  if (!argument.empty() || command.argument.empty() || (!given && command.argument.starts_with('['))) return argument;
  const bool has_default =
      !given && takes_model(command) && settings::used_by(*settings::find_setting("default-model"), command.name);
  throw UsageError(fmt::format("{} is missing; the form is `{}`{}", command.argument, synopsis(command),
                               has_default ? ", unless the settings file has a default-model" : ""));
}

std::vector<settings::SettingValue> flag_values(const settings::Setting& setting, const CLI::Option& option) {
  std::vector<settings::SettingValue> values;
  for (const std::string& typed : option.results()) {
    if (!setting.repeatable) values.clear();
    values.push_back(settings::checked_value(setting, typed, fmt::format("--{}", setting.name)));
    values.back().origin = "command line";
  }
  return values;
}

}  // namespace

std::optional<Invocation> parse_command_line(const Command& command, const std::vector<std::string>& arguments) {
  refuse_llama_cpp_flags(arguments, command);
  CLI::App app;
  app.allow_extras();
  const Flags flags = add_flags(app, command);
  const auto ours_end = command.passes_arguments_on ? std::ranges::find(arguments, "--") : arguments.end();
  try {
    app.parse(std::vector<std::string>(std::make_reverse_iterator(ours_end), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return std::nullopt;
  } catch (const CLI::ArgumentMismatch&) {
    throw UsageError(fmt::format("{} needs a value; see `strata {} --help`", *std::prev(ours_end), command.name));
  } catch (const CLI::Error& error) {
    throw UsageError(fmt::format("{}; see `strata {} --help`", error.what(), command.name));
  }

  const std::optional<std::string> argument = positional_argument(app.remaining(), command, flags);
  Invocation invocation;
  if (ours_end != arguments.end()) invocation.passed_on.assign(ours_end + 1, arguments.end());
  settings::Layers& layers = invocation.layers;
  for (const auto& [setting, option] : flags) {
    if (option->count() > 0) layers.set(*setting, flag_values(*setting, *option), settings::Layer::command_line);
  }
  if (settings::used_by(*settings::find_setting("config"), command.name)) {
    invocation.file = settings::read_settings_file(layers.typed().config);
    invocation.file.general.apply_to(layers, command.name);
  }
  invocation.settings = layers.typed();
  invocation.argument = argument_or_default(argument, command, invocation.settings);
  return invocation;
}

}  // namespace strata::cli
