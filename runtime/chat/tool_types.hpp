// Gives the untyped values of a call in the XML form the types that the tool's schema asks for.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/chat/conversation.hpp"

namespace strata::chat {

// A set of JSON's types. The empty set stands for a value of which the schema says nothing.
using TypeSet = uint8_t;
inline constexpr TypeSet string_type = 1;

using ParameterTypes = std::map<std::string, TypeSet, std::less<>>;
using ToolTypes = std::map<std::string, ParameterTypes, std::less<>>;

ToolTypes tool_types(std::span<const Tool> tools);

// The JSON for a value as the model wrote it. What fits no other type stays a string, so that the tool can object.
// Empty if the value is to be left out.
std::optional<std::string> typed_value(std::string_view written, TypeSet types);

// What stands between the quotes of a JSON string.
std::string json_escaped(std::string_view text);

// A whole call in the JSON form, with its keys in any order. Empty if it is none.
std::optional<ToolCall> parse_json_call(std::string_view text);

}  // namespace strata::chat
