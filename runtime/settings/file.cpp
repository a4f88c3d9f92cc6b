// The only file that includes toml++.
#include "runtime/settings/file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>

#include "runtime/library/hub/name.hpp"
#include "runtime/platform/console/standard_streams.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/text/ascii.hpp"
#include "runtime/text/encoding.hpp"

namespace strata::settings {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t largest_file_bytes = 1 << 20;

Names names_allowed_in_file() {
  Names names;
  for (const Setting* setting : settings_of("config")) {
    if (allowed_in_file(*setting)) names.push_back(setting->name);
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

// In the file's order, which toml++ does not keep.
std::vector<std::pair<const toml::key*, const toml::node*>> entries_of(const toml::table& table) {
  std::vector<std::pair<const toml::key*, const toml::node*>> entries;
  for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.first->source().begin < b.first->source().begin; });
  return entries;
}

class SettingsReader {
 public:
  explicit SettingsReader(fs::path file) : file_(std::move(file)) {}

  [[nodiscard]] SettingsFile read() const {
    const toml::table top = parse();
    check_version(top);
    SettingsFile file{.path = file_};
    read_table(top, file.general);
    for (const auto& [key, node] : top) {
      if (canonical_key(key.str()) == "model") read_model_tables(node, file.models);
    }
    return file;
  }

 private:
  [[nodiscard]] std::string place(const toml::source_region& source) const {
    return fmt::format("{}:{}", file_.string(), source.begin.line);
  }

  [[noreturn]] void fail(const toml::source_region& source, std::string_view problem) const {
    throw UsageError(fmt::format("{}: {}", place(source), problem));
  }

  [[nodiscard]] toml::table parse() const {
    const std::string contents = text::with_unix_line_ends(read_text(file_, largest_file_bytes));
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
      if (version > newest_settings_version) {
        fail(node.source(),
             fmt::format("the file has version {}, but this Strata reads up to version {}; update Strata", version,
                         newest_settings_version));
      }
    }
  }

  void read_table(const toml::table& from, SettingsTable& to) const {
    const bool is_top = to.model.empty();
    std::set<std::string> seen;
    for (const auto& [key, node] : entries_of(from)) {
      const std::string name = canonical_key(key->str());
      if (!seen.insert(name).second) fail(key->source(), fmt::format("{} is set twice; keep one", name));
      if (name == "plugin") {
        read_plugin_tables(*node, to);
      } else if (name == "version" || name == "model") {
        if (!is_top) fail(key->source(), fmt::format("{} belongs at the top of the file, before any table", name));
      } else {
        if (!is_top) check_model_key(name, *key, *node);
        const Setting& setting = setting_for(name, *key, *node);
        to.values.emplace_back(&setting, values_of(setting, *node));
      }
    }
  }

  void check_model_key(const std::string& name, const toml::key& key, const toml::node& node) const {
    if (node.is_table()) fail(key.source(), "a model's name has dots, so put it in quotes: [model.\"NAME\"]");
    const Setting* setting = find_setting(name);
    if (setting != nullptr && setting->finds_models) {
      fail(key.source(), fmt::format("{} is needed to find a model; put it at the top of the file", name));
    }
  }

  void read_model_tables(const toml::node& models, std::vector<SettingsTable>& tables) const {
    const auto refuse = [&](const toml::node& node) {
      fail(node.source(), "a model's settings go under [model.\"NAME\"]; default-model names the model to run");
    };
    if (!models.is_table()) refuse(models);
    for (const auto& [key, node] : entries_of(*models.as_table())) {
      const std::string_view name = ascii::trim(key->str());
      if (!node->is_table() || name.empty()) refuse(*node);
      tables.push_back({.model = std::string(name), .origin = place(key->source())});
      read_table(*node->as_table(), tables.back());
    }
  }

  void read_plugin_tables(const toml::node& plugins, SettingsTable& settings) const {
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
        if (!options.emplace(canonical_key(key.str()), SettingValue{.text = *typed, .origin = place(node.source())})
                 .second) {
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
      fail(key.source(),
           fmt::format("there is no section [{}]; put its settings at the top of the file, or under [model.\"NAME\"]",
                       key.str()));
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
    if (setting.type == SettingType::path) value->text = resolve(setting, value->text).string();
    value->origin = place(node.source());
    return *value;
  }

  // No shell has expanded the path, and it should mean the same from any working directory.
  [[nodiscard]] fs::path resolve(const Setting& setting, const std::string& typed) const {
    fs::path path = file_.parent_path() / with_home(typed);
    std::error_code unknown;
    if (setting.may_be_name && hub::parse_name(typed) && !fs::exists(path, unknown)) path = typed;
    return path;
  }

  fs::path file_;
};

}  // namespace

void SettingsTable::apply_to(Layers& layers, std::string_view command) {
  for (const auto& [setting, given] : values) {
    if (used_by(*setting, command)) layers.set(*setting, given, model.empty() ? Layer::file : Layer::model_table);
  }
  for (const auto& [plugin, options] : plugin_options) {
    for (const auto& [key, value] : options) layers.plugin_options[plugin][key] = value;
  }
  is_applied = true;
}

std::vector<fs::path> usual_settings_paths() {
  std::vector<fs::path> paths = settings_homes();
  for (fs::path& path : paths) path = path / "strata" / "config.toml";
  return paths;
}

SettingsFile read_settings_file(const std::optional<fs::path>& named) {
  if (named) return SettingsReader(*named).read();
  for (const fs::path& path : usual_settings_paths()) {
    if (std::error_code unknown; fs::exists(fs::symlink_status(path, unknown))) return SettingsReader(path).read();
  }
  return {};
}

}  // namespace strata::settings
