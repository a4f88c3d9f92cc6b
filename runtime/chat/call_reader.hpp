// Turns one tool call into JSON arguments as the model writes it, in either of its forms:
//
//   <tool_call>                    <tool_call>
//   <function=NAME>                {"name": "NAME", "arguments": {"KEY": VALUE}}
//   <parameter=KEY>                </tool_call>
//   VALUE
//   </parameter>
//   </function>
//   </tool_call>
#pragma once

#include <memory>

#include "runtime/chat/lookahead.hpp"
#include "runtime/chat/tool_types.hpp"

namespace strata::chat {

inline constexpr std::string_view call_open_tag = "<tool_call>";
inline constexpr std::string_view call_close_tag = "</tool_call>";

class CallReader {
 public:
  virtual ~CallReader() = default;

  // Consumes what it can be sure of, and adds to `arguments`. True once the call is whole.
  virtual bool read(Unread& unread, std::string& arguments) = 0;
};

struct CallOpening {
  bool is_undecided = false;
  std::unique_ptr<CallReader> reader;  // null unless a call to one of the tools opens
  std::string tool;
  std::string_view rest;  // where the reader begins
};

// Whether a call opens at `at`, which is behind a <tool_call> tag. `tools` must outlive the reader.
CallOpening open_xml_call(const Lookahead& at, const ToolTypes& tools);
CallOpening open_json_call(const Lookahead& at, const ToolTypes& tools, bool is_final);

}  // namespace strata::chat
