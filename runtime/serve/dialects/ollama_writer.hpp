// The replies of Ollama's API: one object, or a stream with one on each line.
#pragma once

#include <chrono>

#include "runtime/serve/dialect.hpp"
#include "runtime/text/json.hpp"

namespace strata::serve::ollama {

// The field that holds the text: /api/chat has the first, /api/generate the second.
enum class TextField : uint8_t { message, response };

std::unique_ptr<ReplyWriter> make_writer(TextField field, bool streams, const ServedModel& model);

// The whole answer to a request that only loads or unloads, as `reason` says.
Json empty_reply(TextField field, const std::string& model_name, std::string_view reason);

std::string error_body(const http::Refusal& refusal);

// In RFC 3339.
std::string time_text(std::chrono::system_clock::time_point time);

}  // namespace strata::serve::ollama
