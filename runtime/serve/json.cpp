#include "runtime/serve/json.hpp"

#include <fmt/format.h>

#include <cfloat>
#include <cmath>

namespace strata::serve {
namespace {

// A first pass that builds nothing. It bounds the stack, the memory and the time that the document will take: an
// ordered object searches its keys one by one.
class LimitCheck final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count_value(); }
  bool string(string_t& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_object(size_t /*size*/) override { return enter(); }
  bool start_array(size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& /*name*/) override { return within(++key_counts_.back(), max_keys, "keys in one object"); }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    throw http::Refusal(400, "invalid_json", fmt::format("the body is not valid JSON in UTF-8, at byte {}", position));
  }

 private:
  static constexpr size_t max_depth = 64;
  static constexpr size_t max_keys = 1024;
  static constexpr size_t max_values = 2'000'000;

  static bool within(size_t count, size_t limit, std::string_view what) {
    if (count <= limit) return true;
    throw http::Refusal(400, "json_too_complex", fmt::format("the body is over the limit of {} {}", limit, what));
  }

  bool count_value() { return within(++values_, max_values, "JSON values"); }

  bool enter() {
    key_counts_.push_back(0);
    return count_value() && within(key_counts_.size(), max_depth, "levels of nesting");
  }

  bool leave() {
    key_counts_.pop_back();
    return true;
  }

  size_t values_ = 0;
  std::vector<size_t> key_counts_;  // one for each open array or object
};

const Json* of_type(const Json* value, bool (Json::*is_type)() const noexcept, const std::string& name,
                    std::string_view expected) {
  if (value == nullptr || (value->*is_type)()) return value;
  throw bad_field(name, fmt::format("must be {}, but is of type {}", expected, value->type_name()), "invalid_type");
}

int64_t saturated(const Json& number) {
  constexpr double limit = 0x1p63;
  const auto value = number.get<double>();
  if (std::abs(value) >= limit) return value > 0 ? INT64_MAX : INT64_MIN;
  return number.get<int64_t>();
}

}  // namespace

Json parse_request_body(const std::string& body) {
  LimitCheck check;
  Json::sax_parse(body, &check);
  Json document = Json::parse(body);
  if (!document.is_object()) throw http::Refusal(400, "invalid_json", "the body must be a JSON object");
  return document;
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

http::Refusal bad_field(const std::string& field, const std::string& problem, std::string code) {
  return {400, std::move(code), fmt::format("`{}` {}", field, problem), field};
}

const Json* Fields::find(const std::string& name) const {
  const auto found = object_->find(name);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::optional<Fields> Fields::object(const std::string& name) const {
  const Json* value = of_type(find(name), &Json::is_object, name, "an object");
  return value != nullptr ? std::optional(Fields(*value)) : std::nullopt;
}

std::optional<bool> Fields::flag(const std::string& name) const {
  const Json* value = of_type(find(name), &Json::is_boolean, name, "true or false");
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<float> Fields::number(const std::string& name) const {
  const Json* value = of_type(find(name), &Json::is_number, name, "a number");
  if (value == nullptr) return std::nullopt;
  return static_cast<float>(std::clamp<double>(value->get<double>(), -FLT_MAX, FLT_MAX));
}

std::optional<int64_t> Fields::integer(const std::string& name, int64_t minimum) const {
  const Json* value = of_type(find(name), &Json::is_number, name, "a whole number");
  if (value == nullptr) return std::nullopt;
  const auto number = value->get<double>();
  if (std::trunc(number) != number) throw bad_field(name, fmt::format("must be a whole number, not {}", number));
  const int64_t whole = saturated(*value);
  if (whole < minimum) throw bad_field(name, fmt::format("must be at least {}, not {}", minimum, whole));
  return whole;
}

}  // namespace strata::serve
