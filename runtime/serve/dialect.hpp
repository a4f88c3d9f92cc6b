// An API is a dialect: it reads its request into an engine::Request, and words the events of the reply.
#pragma once

#include <memory>
#include <string>

#include "runtime/engine/request.hpp"
#include "runtime/serve/http/exchange.hpp"

namespace strata::text {
class Tokenizer;
}

namespace strata::serve {

// What a dialect knows of the loaded model.
struct ServedModel {
  std::string name;
  const text::Tokenizer& tokenizer;
  uint32_t max_context = 0;
  engine::Request defaults;  // for the fields that a request leaves out
};

// Words one reply. Each call returns the bytes to send, which may be none.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  // A reply that is not streamed is the one JSON document that `finish` returns.
  [[nodiscard]] virtual bool streams() const = 0;
  virtual std::string text(const std::string& piece) = 0;
  virtual std::string finish(const engine::Result& result) = 0;
  // For a failure after the status was sent.
  virtual std::string fail(const http::Refusal& failure) = 0;
  virtual std::string keep_alive() = 0;
};

struct Call {
  engine::Request request;
  std::unique_ptr<ReplyWriter> writer;
};

struct Dialect {
  // Throws http::Refusal or engine::InvalidRequest.
  Call (*read)(const std::string& body, const ServedModel& model);
  // Clients recognise an overflow by their API's exact words.
  http::Refusal (*overflow)(const engine::ContextOverflow& overflow);
  std::string (*error_body)(const http::Refusal& refusal);
};

}  // namespace strata::serve
