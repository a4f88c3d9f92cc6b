// Turns the content blocks of any API into text for the model.
#pragma once

#include <functional>

#include "runtime/serve/reading/request_images.hpp"

namespace strata::serve {

// Empty if it has none.
std::string type_of(const Fields& block);

// What the model cannot read becomes a note to it. A refusal would end an agent's conversation for good, because the
// block stays in its history.
class ContentReader {
 public:
  std::optional<RequestImages> images;  // if the model sees any

  // A text, nothing, or a list of blocks.
  std::string read(const Fields& fields, const std::string& name);
  // Calls `read_one` with each object in that field, and adds any other value to `text`. Nothing in a history is
  // refused for its type, since it would come again with every later request.
  static void for_blocks(const Fields& fields, const std::string& name, std::string& text,
                         const std::function<void(const Fields&)>& read_one);
  // A block that is more than text, known or not, becomes its type in brackets and a line for each of its fields.
  std::string read_block(const Fields& block);
  // `data` is base64 or a data URL.
  std::string read_image(const std::string& field, std::string data);
  // `what` is such as "An image".
  std::string note_for(std::string_view what);

  [[nodiscard]] bool has_left_out() const { return has_left_out_; }

 private:
  void add_object(const Fields& object, size_t depth, std::string& text);
  void add_value(std::string_view label, JsonView value, const std::string& field, size_t depth, std::string& text);
  // The file, if it is text or an image.
  std::string decode_file(const std::string& field, std::string base64);

  bool has_left_out_ = false;
};

}  // namespace strata::serve
