// The settings file. The only file that includes toml++.
#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "runtime/chat/ascii.hpp"
#include "runtime/cli/settings.hpp"
#include "runtime/cli/streams.hpp"

namespace strata::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t newest_version = 1;
constexpr uint64_t largest_file_bytes = 1 << 20;

Names names_allowed_in_file() {
  Names names;
  for (const SettingGroup& group : setting_groups()) {
    if (!group.allowed_in_file) continue;
    for (const Setting& setting : group.settings) names.push_back(setting.name);
  }
  return names;
}

std::string canonical_key(std::string_view key) {
  std::string name = ascii::lower(key);
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

// A single value, as it would be typed after a flag.
std::optional<std::string> as_typed(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* flag = node.as_boolean()) return flag->get() ? "true" : "false";
  return std::nullopt;
}

std::optional<std::string> as_list(const toml::array& array) {
  std::vector<std::string> items;
  for (const toml::node& node : array) items.push_back(as_typed(node).value_or(""));
  return fmt::format("{}", fmt::join(items, ","));
}

class SettingsFile {
 public:
  explicit SettingsFile(fs::path file) : file_(std::move(file)) {}

  void apply_to(Settings& settings) const {
    const toml::table table = parse();
    check_version(table);
    std::set<std::string> seen;
    for (const auto& [key, node] : table) {
      const std::string name = canonical_key(key.str());
      if (!seen.insert(name).second) fail(node.source(), fmt::format("{} is set twice; keep one", name));
      if (name == "version") continue;
      if (name == "plugin") {
        read_plugin_tables(node, settings);
        continue;
      }
      const Setting& setting = setting_for(name, key, node);
      settings.set(setting, values_of(setting, node));
    }
  }

 private:
  [[nodiscard]] std::string place(const toml::source_region& source) const {
    return fmt::format("{}:{}", file_.string(), source.begin.line);
  }

  [[noreturn]] void fail(const toml::source_region& source, std::string_view problem) const {
    throw UsageError(fmt::format("{}: {}", place(source), problem));
  }

  [[nodiscard]] toml::table parse() const {
    const std::string contents = read_input(file_, largest_file_bytes);
    try {
      return toml::parse(contents);
    } catch (const toml::parse_error& error) {
      fail(error.source(), fmt::format("this is not TOML ({}); write lines such as kv = \"int8\", with quotes around "
                                       "words, and save the file as UTF-8",
                                       error.description()));
    }
  }

  // Comes first, because a newer file's other keys may be unknown.
  void check_version(const toml::table& table) const {
    for (const auto& [key, node] : table) {
      if (canonical_key(key.str()) != "version") continue;
      const Setting setting{.name = "version", .type = SettingType::integer, .minimum = 1, .maximum = INT32_MAX};
      const int64_t version = value_of(setting, node).integer.value();
      if (version > newest_version) {
        fail(node.source(),
             fmt::format("the file has version {}, but this Strata reads up to version {}; update Strata", version,
                         newest_version));
      }
    }
  }

  void read_plugin_tables(const toml::node& plugins, Settings& settings) const {
    const auto refuse = [&](const toml::node& node) {
      fail(node.source(), "a plugin's options go under [plugin.NAME], each with one number, word or switch");
    };
    if (!plugins.is_table()) refuse(plugins);
    for (const auto& [plugin, table] : *plugins.as_table()) {
      if (!table.is_table()) refuse(table);
      auto& options = settings.plugin_options[ascii::lower(plugin.str())];
      for (const auto& [key, node] : *table.as_table()) {
        const std::optional<std::string> typed = as_typed(node);
        if (!typed) refuse(node);
        if (!options.emplace(canonical_key(key.str()), *typed).second) {
          fail(node.source(), fmt::format("{} is set twice; keep one", canonical_key(key.str())));
        }
      }
    }
  }

  [[nodiscard]] const Setting& setting_for(const std::string& name, const toml::key& key,
                                           const toml::node& node) const {
    const Names allowed = names_allowed_in_file();
    if (std::find(allowed.begin(), allowed.end(), name) != allowed.end()) return *find_setting(name);
    if (find_setting(name) != nullptr) {
      fail(key.source(), fmt::format("{0} belongs to a single run; pass --{0} on the command line", name));
    }
    if (node.is_table()) {
      fail(key.source(), fmt::format("there is no section [{}]; put its settings at the top of the file", key.str()));
    }
    const auto closest = closest_name(name, allowed);
    fail(key.source(),
         fmt::format("there is no setting {}; {}", key.str(),
                     closest ? fmt::format("did you mean {}?", *closest) : "`strata help settings` lists them"));
  }

  [[nodiscard]] std::vector<SettingValue> values_of(const Setting& setting, const toml::node& node) const {
    if (!setting.repeatable || !node.is_array()) return {value_of(setting, node)};
    std::vector<SettingValue> values;
    for (const toml::node& item : *node.as_array()) values.push_back(value_of(setting, item));
    return values;
  }

  [[nodiscard]] SettingValue value_of(const Setting& setting, const toml::node& node) const {
    const std::optional<std::string> typed =
        setting.is_list && node.is_array() ? as_list(*node.as_array()) : as_typed(node);
    std::optional<SettingValue> value = typed ? parse_value(setting, *typed) : std::nullopt;
    if (!value) {
      fail(node.source(), fmt::format("{} must be {}, not {}", setting.name, allowed_values(setting),
                                      typed ? "'" + *typed + "'" : "a list, a table or a date"));
    }
    if (setting.type == SettingType::path) value->text = resolve(value->text);
    value->origin = place(node.source());
    return *value;
  }

  // No shell has expanded the path, and it should mean the same from any working directory.
  [[nodiscard]] fs::path resolve(const std::string& path) const {
    const char* home = std::getenv("HOME");
    if (home != nullptr && path.starts_with("~/")) return fs::path(home) / path.substr(2);
    return file_.parent_path() / path;
  }

  fs::path file_;
};

}  // namespace

void read_settings_file(const fs::path& file, Settings& settings) { SettingsFile(file).apply_to(settings); }

}  // namespace strata::cli
