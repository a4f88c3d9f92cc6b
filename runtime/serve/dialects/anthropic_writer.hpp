// The reply of Anthropic's Messages API.
#pragma once

#include "runtime/serve/dialects/common.hpp"

namespace strata::serve::anthropic {

std::string error_body(const http::Refusal& refusal);

std::unique_ptr<ReplyWriter> message_writer(const Fields& fields, const ServedModel& model);

}  // namespace strata::serve::anthropic
