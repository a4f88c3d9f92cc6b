// JSON from and for clients. Only .cpp files include this, and few: it is slow to compile.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "runtime/serve/http/exchange.hpp"

namespace strata::serve {

using Json = nlohmann::ordered_json;

// Throws http::Refusal unless `body` is a JSON object within the limits on depth and on the count of values and keys.
Json parse_request_body(const std::string& body);

// Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
std::string to_text(const Json& value);

// Status 400, with the message "`field` PROBLEM".
http::Refusal bad_field(const std::string& field, const std::string& problem, std::string code = "invalid_value");

// The fields of an object. One that is null counts as absent; one of the wrong type throws http::Refusal.
class Fields {
 public:
  explicit Fields(const Json& object) : object_(&object) {}

  [[nodiscard]] const Json* find(const std::string& name) const;
  [[nodiscard]] std::optional<Fields> object(const std::string& name) const;
  [[nodiscard]] std::optional<bool> flag(const std::string& name) const;
  [[nodiscard]] std::optional<float> number(const std::string& name) const;
  // Takes 3.0 for 3. A value beyond the type's range becomes its largest or smallest.
  [[nodiscard]] std::optional<int64_t> integer(const std::string& name, int64_t minimum = INT64_MIN) const;

 private:
  const Json* object_;
};

}  // namespace strata::serve
