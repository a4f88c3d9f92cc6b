#include "runtime/cli/settings.hpp"

namespace strata::cli {

Settings::Settings() {
  for (const SettingGroup& group : setting_groups()) {
    for (const Setting& setting : group.settings) {
      std::vector<SettingValue>& values = values_[setting.name];
      if (setting.default_value.empty()) continue;
      values.push_back(parse_value(setting, setting.default_value).value());
      values.back().origin = "default";
    }
  }
}

void Settings::set(const Setting& setting, std::vector<SettingValue> values) {
  values_.at(setting.name) = std::move(values);
}

std::optional<std::string> Settings::text(std::string_view name) const {
  const SettingValue* value = find(name);
  if (value == nullptr) return std::nullopt;
  return value->text;
}

std::vector<std::string> Settings::texts(std::string_view name) const {
  std::vector<std::string> texts;
  for (const SettingValue& value : values_.at(name)) texts.push_back(value.text);
  return texts;
}

std::span<const SettingValue> Settings::items(std::string_view list) const {
  const SettingValue* value = find(list);
  return value != nullptr ? std::span(value->items) : std::span<const SettingValue>();
}

const SettingValue* Settings::find(std::string_view name) const {
  const std::vector<SettingValue>& values = values_.at(name);
  return values.empty() ? nullptr : &values.back();
}

}  // namespace strata::cli
