#include "runtime/serve/reading/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "runtime/text/json.hpp"

namespace strata::serve {
namespace {

using ValueKind = JsonView::Kind;

int64_t saturated(JsonView number) {
  constexpr double limit = 0x1p63;
  if (const auto exact = number.integer()) return *exact;
  const double value = number.number();
  if (std::abs(value) >= limit) return value > 0 ? INT64_MAX : INT64_MIN;
  return static_cast<int64_t>(value);
}

// `plain` is no list or object with elements.
bool is_same_value(JsonView value, JsonView plain) {
  if (value.kind() != plain.kind()) return false;
  if (value.kind() == ValueKind::number) return value.number() == plain.number();
  const bool has_elements = value.kind() == ValueKind::array || value.kind() == ValueKind::object;
  return has_elements ? !value.elements().next() : value.text() == plain.text();
}

}  // namespace

Fields parse_request_body(std::string_view body) {
  try {
    auto root = std::make_shared<Fields::Root>(Fields::Root{without_lone_surrogates(body).value_or("")});
    const JsonView document = JsonView::parse(root->mended_body.empty() ? body : root->mended_body);
    if (document.kind() != ValueKind::object) throw JsonError("not a JSON object", false);
    Fields fields(document);
    fields.root_ = std::move(root);
    return fields;
  } catch (const JsonError& error) {
    throw http::Refusal(400, error.is_over_a_limit ? "json_too_complex" : "invalid_json",
                        fmt::format("the body is {}", error.what()));
  }
}

http::Refusal bad_field(const std::string& field, const std::string& problem, std::string code) {
  return {400, std::move(code), fmt::format("`{}` {}", field, problem), field};
}

Fields::Fields(JsonView object, std::string path) : path_(std::move(path)) {
  for (auto elements = object.elements(); const auto key = elements.next();) {
    members_.push_back({key->string(), elements.next().value()});
  }
}

// Of two fields with one name, the later counts.
std::optional<JsonView> Fields::find(std::string_view name) const {
  if (root_) root_->read_names.emplace(name);
  const auto found = std::ranges::find(members_.rbegin(), members_.rend(), name, &Member::name);
  if (found == members_.rend() || found->value.kind() == ValueKind::null) return std::nullopt;
  return found->value;
}

bool Fields::is_text(std::string_view name) const {
  return find(name).value_or(JsonView()).kind() == ValueKind::string;
}

Fields Fields::object(const std::string& name) const {
  return Fields(of_kind(name, ValueKind::object, "an object").value_or(JsonView()), path(name) + ".");
}

Fields::List Fields::objects(const std::string& name) const {
  return {of_kind(name, ValueKind::array, "a list").value_or(JsonView()), path(name)};
}

Fields::List& Fields::List::operator++() {
  current_.reset();
  if (const std::optional<JsonView> item = rest_.next()) {
    const std::string place = fmt::format("{}[{}]", path_, next_index_++);
    if (item->kind() != ValueKind::object) throw bad_field(place, "must be an object", "invalid_type");
    current_.emplace(*item, place + ".");
  }
  return *this;
}

std::optional<std::string> Fields::text(const std::string& name) const {
  const auto value = of_kind(name, ValueKind::string, "a text");
  return value ? std::optional(value->string()) : std::nullopt;
}

std::string Fields::required_text(const std::string& name) const {
  std::optional<std::string> value = text(name);
  if (!value) throw missing(name);
  return std::move(*value);
}

std::optional<std::string> Fields::json(const std::string& name, size_t most_values) const {
  const auto value = find(name);
  if (!value) return std::nullopt;
  if (value->text().size() <= most_values || value->value_count() <= most_values) return std::string(value->text());
  throw bad_field(path(name), fmt::format("is over the limit of {} JSON values", most_values), "json_too_complex");
}

std::optional<bool> Fields::flag(const std::string& name) const {
  const auto value = of_kind(name, ValueKind::boolean, "true or false");
  return value ? std::optional(value->text() == "true") : std::nullopt;
}

std::optional<float> Fields::number(const std::string& name) const {
  const auto value = of_kind(name, ValueKind::number, "a number");
  if (!value) return std::nullopt;
  return static_cast<float>(std::clamp<double>(value->number(), -FLT_MAX, FLT_MAX));
}

std::optional<int64_t> Fields::integer(const std::string& name, int64_t minimum) const {
  const auto value = of_kind(name, ValueKind::number, "a whole number");
  if (!value) return std::nullopt;
  const double number = value->number();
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

void Fields::refuse_unless(const std::string& name, std::initializer_list<std::string_view> harmless) const {
  const auto value = find(name);
  const auto is_value = [&](std::string_view json) { return is_same_value(*value, JsonView::parse(json)); };
  if (!value || std::ranges::any_of(harmless, is_value)) return;
  throw bad_field(path(name), "is not supported with this value; leave it out", "unsupported_parameter");
}

http::Refusal Fields::missing(const std::string& name) const {
  return bad_field(path(name), "is required", "missing_required_parameter");
}

std::optional<JsonView> Fields::of_kind(const std::string& name, ValueKind kind, std::string_view expected) const {
  const auto value = find(name);
  if (!value || value->kind() == kind) return value;
  throw bad_field(path(name), fmt::format("must be {}, but is of type {}", expected, value->kind_name()),
                  "invalid_type");
}

}  // namespace strata::serve
