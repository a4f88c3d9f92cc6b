// What a tool's schema says of the values in a call.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "runtime/chat/conversation.hpp"
#include "runtime/grammar/schema/schema.hpp"

namespace strata::chat {

// It reads the schema when it is first asked, since a reply calls few of the tools. For one thread.
class Parameters {
 public:
  explicit Parameters(const Tool& tool) : source_(tool.parameters), is_strict_(tool.is_strict) {}

  [[nodiscard]] bool names_any() const { return !read().values.empty(); }
  [[nodiscard]] bool names(std::string_view key) const { return read().values.contains(key); }
  [[nodiscard]] bool takes_only_strings(std::string_view key) const;

  // The JSON for a value that was written without quotes, in the reading that the schema allows. What fits nothing
  // stays as it was, so that the tool can object. Empty if the value is to be left out.
  [[nodiscard]] std::optional<std::string> typed(std::string_view key, std::string_view written) const;
  // A JSON value, or if only that fits, the same with quotes added or taken away.
  [[nodiscard]] std::string retyped(std::string_view key, std::string json) const;

  // Any object will do, unless the tool is strict.
  [[nodiscard]] bool accept(std::string_view arguments) const;

 private:
  using ValueIds = std::vector<grammar::Schema::ValueId>;
  struct Reading {
    grammar::Schema schema;
    std::map<std::string, ValueIds, std::less<>> values;  // one for each of the root's alternatives that names it
    ValueIds others;
  };

  [[nodiscard]] const Reading& read() const;
  [[nodiscard]] const ValueIds& values_of(std::string_view key) const;
  [[nodiscard]] bool fits(std::string_view key, std::string_view json) const;
  template <class Predicate>
  [[nodiscard]] bool has_shape(std::string_view key, const Predicate& predicate) const;

  std::string source_;
  bool is_strict_;
  mutable std::optional<Reading> reading_;
};

using ToolSet = std::map<std::string, Parameters, std::less<>>;

ToolSet tool_set(std::span<const Tool> tools);

// What cannot be read allows any object.
grammar::Schema parameter_schema(std::string_view source);

}  // namespace strata::chat
