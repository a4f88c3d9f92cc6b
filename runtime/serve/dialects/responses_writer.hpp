// The reply of the Responses API.
#pragma once

#include <map>

#include "runtime/serve/dialects/openai.hpp"

namespace strata::serve::openai {

// How the client knows a tool.
struct DeclaredTool {
  std::string space;
  std::string name;
  bool is_custom = false;  // it takes raw text, which the model sees as the parameter `input`
};

using DeclaredTools = std::map<std::string, DeclaredTool>;  // by the name that the model knows

std::unique_ptr<ReplyWriter> responses_writer(const Fields& fields, const ServedModel& model, DeclaredTools tools);

}  // namespace strata::serve::openai
