// The fields that switch and limit thinking, in every chat API and as other servers name them.
#pragma once

#include "runtime/chat/conversation.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// Also reads chat_template_kwargs. An API whose model thinks only when it is asked to has `is_opt_in`.
void read_thinking(const Fields& request, bool is_opt_in, chat::Conversation& conversation);

}  // namespace strata::serve
