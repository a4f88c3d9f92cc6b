// The only file that includes CLI11.
#include "runtime/cli/command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

namespace strata::cli {
namespace {

using Flags = std::vector<std::pair<const Setting*, const CLI::Option*>>;

const CLI::Option* add_flag_for(CLI::App& app, const Setting& setting) {
  if (setting.type == SettingType::flag) return app.add_flag(fmt::format("--{0},--no-{0}{{false}}", setting.name));
  const std::string short_form = setting.short_flag != 0 ? fmt::format("-{},", setting.short_flag) : "";
  return app.add_option(fmt::format("{}--{}", short_form, setting.name))->take_all();
}

Flags add_flags(CLI::App& app, const Command& command) {
  Flags flags;
  for (const SettingGroup& group : setting_groups()) {
    for (const Setting& setting : group.settings) {
      if (used_by(setting, command.name)) flags.emplace_back(&setting, add_flag_for(app, setting));
    }
  }
  return flags;
}

std::string explain_unknown_flag(const std::string& argument, const Command& command, const Flags& flags) {
  const std::string typed = argument.substr(0, argument.find('='));
  const std::string name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  if (const Setting* other = find_setting(name); other != nullptr && !used_by(*other, command.name)) {
    return fmt::format("{} has no flag {}; it belongs to {}", command.name, typed, fmt::join(other->commands, ", "));
  }
  Names names;
  for (const auto& flag : flags) names.push_back(flag.first->name);
  const auto closest = closest_name(name, names);
  return fmt::format("{} has no flag {}; {}", command.name, typed,
                     closest ? fmt::format("did you mean --{}?", *closest)
                             : fmt::format("`strata {} --help` lists them", command.name));
}

// Takes the command's argument from what no flag claimed.
std::string positional_argument(std::vector<std::string> unclaimed, const Command& command, const Flags& flags) {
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
  if (expected == 0) return {};
  if (unclaimed.empty() || unclaimed.front().empty()) {
    throw UsageError(fmt::format("{} is missing; the form is `{}`", command.argument, synopsis(command)));
  }
  return unclaimed.front();
}

std::vector<SettingValue> flag_values(const Setting& setting, const CLI::Option& option) {
  std::vector<SettingValue> values;
  for (const std::string& typed : option.results()) {
    std::optional<SettingValue> value = parse_value(setting, typed);
    if (!value)
      throw UsageError(fmt::format("--{} must be {}, not '{}'", setting.name, allowed_values(setting), typed));
    value->origin = "command line";
    if (!setting.repeatable) values.clear();
    values.push_back(std::move(*value));
  }
  return values;
}

void apply_flags(const Flags& flags, Settings& settings) {
  for (const auto& [setting, option] : flags) {
    if (option->count() > 0) settings.set(*setting, flag_values(*setting, *option));
  }
}

}  // namespace

std::optional<Invocation> parse_command_line(const Command& command, const std::vector<std::string>& arguments) {
  CLI::App app;
  app.allow_extras();
  const Flags flags = add_flags(app, command);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return std::nullopt;
  } catch (const CLI::ArgumentMismatch&) {
    throw UsageError(fmt::format("{} needs a value; see `strata {} --help`", arguments.back(), command.name));
  } catch (const CLI::Error& error) {
    throw UsageError(fmt::format("{}; see `strata {} --help`", error.what(), command.name));
  }

  Invocation invocation{.argument = positional_argument(app.remaining(), command, flags)};
  apply_flags(flags, invocation.settings);
  if (const auto file = invocation.settings.path("config")) {
    read_settings_file(*file, invocation.settings);
    apply_flags(flags, invocation.settings);
  }
  return invocation;
}

}  // namespace strata::cli
