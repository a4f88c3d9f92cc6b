// A reply, as it streams.
#pragma once

#include <cstdint>
#include <string>

namespace strata::chat {

// A call is its start, any number of pieces of its arguments, and its end, which a reply that is cut short lacks.
struct Piece {
  enum class Kind : uint8_t { reasoning, text, call_start, call_arguments, call_end };

  Kind kind = Kind::text;
  std::string text;  // whole UTF-8 characters: the tool's name at a call's start, and JSON in its arguments

  bool operator==(const Piece&) const = default;
};

}  // namespace strata::chat
