#include "runtime/serve/dialects/fields.hpp"

#include <fmt/format.h>

#include <cfloat>
#include <cmath>

namespace strata::serve {
namespace {

int64_t saturated(const Json& number) {
  constexpr double limit = 0x1p63;
  const auto value = number.get<double>();
  if (std::abs(value) >= limit) return value > 0 ? INT64_MAX : INT64_MIN;
  return number.get<int64_t>();
}

}  // namespace

Json parse_request_body(const std::string& body) {
  try {
    Json document = parse_json(body);
    if (!document.is_object()) throw JsonError("not a JSON object", false);
    return document;
  } catch (const JsonError& error) {
    throw http::Refusal(400, error.is_over_a_limit ? "json_too_complex" : "invalid_json",
                        fmt::format("the body is {}", error.what()));
  }
}

http::Refusal bad_field(const std::string& field, const std::string& problem, std::string code) {
  return {400, std::move(code), fmt::format("`{}` {}", field, problem), field};
}

const Json* Fields::find(const std::string& name) const {
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

bool Fields::is_text(const std::string& name) const {
  const Json* value = find(name);
  return value != nullptr && value->is_string();
}

Fields Fields::object(const std::string& name) const {
  static const Json none;
  const Json* value = of_type(name, &Json::is_object, "an object");
  return Fields(value != nullptr ? *value : none, path(name) + ".");
}

std::vector<Fields> Fields::objects(const std::string& name) const {
  const Json* list = of_type(name, &Json::is_array, "a list");
  std::vector<Fields> items;
  if (list == nullptr) return items;
  for (const Json& item : *list) {
    const std::string place = fmt::format("{}[{}]", path(name), items.size());
    if (!item.is_object()) throw bad_field(place, "must be an object", "invalid_type");
    items.emplace_back(item, place + ".");
  }
  return items;
}

std::optional<std::string> Fields::text(const std::string& name) const {
  const Json* value = of_type(name, &Json::is_string, "a text");
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::string Fields::required_text(const std::string& name) const {
  std::optional<std::string> value = text(name);
  if (!value) throw missing(name);
  return std::move(*value);
}

std::optional<std::string> Fields::json(const std::string& name) const {
  const Json* value = find(name);
  return value != nullptr ? std::optional(to_text(*value)) : std::nullopt;
}

std::optional<bool> Fields::flag(const std::string& name) const {
  const Json* value = of_type(name, &Json::is_boolean, "true or false");
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<float> Fields::number(const std::string& name) const {
  const Json* value = of_type(name, &Json::is_number, "a number");
  if (value == nullptr) return std::nullopt;
  return static_cast<float>(std::clamp<double>(value->get<double>(), -FLT_MAX, FLT_MAX));
}

std::optional<int64_t> Fields::integer(const std::string& name, int64_t minimum) const {
  const Json* value = of_type(name, &Json::is_number, "a whole number");
  if (value == nullptr) return std::nullopt;
  const auto number = value->get<double>();
  if (std::trunc(number) != number) throw bad_field(path(name), fmt::format("must be a whole number, not {}", number));
  const int64_t whole = saturated(*value);
  if (whole < minimum) throw bad_field(path(name), fmt::format("must be at least {}, not {}", minimum, whole));
  return whole;
}

std::optional<uint32_t> Fields::count(const std::string& name, int64_t minimum) const {
  const std::optional<int64_t> whole = integer(name, minimum);
  if (!whole) return std::nullopt;
  return static_cast<uint32_t>(std::clamp<int64_t>(*whole, 0, UINT32_MAX));
}

void Fields::refuse_unless(const std::string& name, std::initializer_list<Json> harmless) const {
  const Json* value = find(name);
  if (value == nullptr || std::find(harmless.begin(), harmless.end(), *value) != harmless.end()) return;
  throw bad_field(path(name), "is not supported with this value; leave it out", "unsupported_parameter");
}

http::Refusal Fields::missing(const std::string& name) const {
  return bad_field(path(name), "is required", "missing_required_parameter");
}

const Json* Fields::of_type(const std::string& name, bool (Json::*is_type)() const noexcept,
                            std::string_view expected) const {
  const Json* value = find(name);
  if (value == nullptr || (value->*is_type)()) return value;
  throw bad_field(path(name), fmt::format("must be {}, but is of type {}", expected, value->type_name()),
                  "invalid_type");
}

}  // namespace strata::serve
