// Prompts without a chat format.
#pragma once

#include "runtime/serve/dialect.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// A text or a list of token ids. The client writes the whole prompt, its template included, so it may spell control
// tokens.
std::vector<Token> read_raw_prompt(JsonView prompt, const ServedModel& model);

// What surrounds a gap in a file, besides the text before it.
struct Gap {
  struct File {
    std::string name;
    std::string text;
  };

  std::string field;  // that asks for it
  std::string suffix;
  std::string start;  // of what fills it
  std::vector<File> other_files;
};

// Makes the request, whose prompt is the text before the gap, ask for what fills it.
void fill_in_the_middle(const Gap& gap, const ServedModel& model, engine::Request& request);

}  // namespace strata::serve
