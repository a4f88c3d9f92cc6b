// Carries a reply's events to the client.
#pragma once

#include "runtime/serve/dialect.hpp"
#include "runtime/serve/generation.hpp"

namespace strata::serve {

// Returns when the reply has been sent, with a keep-alive after each `keep_alive` of silence. Throws when the client
// disconnects, and http::Refusal when the engine fails before the status is sent.
void relay(Generation& generation, ReplyWriter& writer, http::Exchange& exchange, std::chrono::milliseconds keep_alive);

}  // namespace strata::serve
