#include "runtime/serve/reading/content.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/chat/conversation.hpp"
#include "runtime/image/decoding.hpp"
#include "runtime/serve/reading/base64.hpp"
#include "runtime/text/utf8.hpp"

namespace strata::serve {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_plain_text(std::string_view type) {
  return is_among(type, {"", "text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"});
}

constexpr std::string_view an_image = "An image";

// Such as "An image". Empty for any other block.
std::string_view medium_of(const Fields& block) {
  const std::string type = type_of(block);
  const auto is = [&](std::string_view word) { return type.find(word) != std::string::npos; };
  if (is("image") || is("screenshot") || (type.empty() && block.has("image_url"))) return an_image;
  if (is("audio")) return "A sound recording";
  return is("video") ? "A video" : "";
}

// Ids and cache markers change between requests, and would defeat the prefix cache.
bool is_bookkeeping(std::string_view name) {
  return is_among(name, {"type", "role", "id", "call_id", "tool_use_id", "cache_control", "signature", "citations",
                         "media_type", "annotations", "logprobs"});
}

void add_line(std::string& text, std::string_view label, std::string_view line) {
  if (line.empty()) return;
  if (!text.empty()) text += '\n';
  if (!label.empty()) text.append(label).append(": ");
  text += line;
}

}  // namespace

std::string type_of(const Fields& block) { return block.is_text("type") ? block.required_text("type") : ""; }

std::string ContentReader::read(const Fields& fields, const std::string& name) {
  std::string text;
  for_blocks(fields, name, text, [&](const Fields& block) { chat::add_paragraph(text, read_block(block)); });
  return text;
}

void ContentReader::for_blocks(const Fields& fields, const std::string& name, std::string& text,
                               const std::function<void(const Fields&)>& read_one) {
  const auto take = [&](JsonView value, const std::string& path) {
    if (value.kind() == JsonView::Kind::object) return read_one(Fields(value, path + "."));
    if (value.kind() != JsonView::Kind::null)
      chat::add_paragraph(text, value.kind() == JsonView::Kind::string ? value.string() : std::string(value.text()));
  };
  const JsonView content = fields.find(name).value_or(JsonView());
  if (content.kind() != JsonView::Kind::array) return take(content, fields.path(name));
  size_t index = 0;
  for (auto items = content.elements(); const auto item = items.next();)
    take(*item, fmt::format("{}[{}]", fields.path(name), index++));
}

std::string ContentReader::read_block(const Fields& block) {
  const std::string type = type_of(block);
  const std::string text_field = type == "refusal" ? "refusal" : "text";
  if (is_plain_text(type) && block.is_text(text_field)) return block.required_text(text_field);
  std::string text = is_plain_text(type) || !medium_of(block).empty() ? "" : fmt::format("[{}]", type);
  add_object(block, 0, text);
  return text;
}

std::string ContentReader::note_for(std::string_view what) {
  has_left_out_ = true;
  return fmt::format("[{} was left out here: you can read only text{}.]", what, images ? " and images" : "");
}

std::string ContentReader::read_image(const std::string& field, std::string data) {
  return images ? images->read(field, std::move(data)) : note_for(an_image);
}

void ContentReader::add_object(const Fields& object, size_t depth, std::string& text) {
  if (const std::string_view medium = medium_of(object); !medium.empty()) {
    add_line(text, "", images && medium == an_image ? images->read_block(object) : note_for(medium));
    for (const char* words : {"text", "transcript", "revised_prompt"}) {
      if (object.is_text(words)) add_line(text, "", object.required_text(words));
    }
    return;
  }
  const std::string type = type_of(object);
  for (const auto& [name, value] : object.members()) {
    if (value.kind() == JsonView::Kind::null || is_bookkeeping(name)) continue;
    const bool is_string = value.kind() == JsonView::Kind::string;
    if (name.starts_with("encrypted_")) {
      add_line(text, "", note_for("Encrypted content"));
    } else if (is_string && (name == "file_data" || name == "blob" || (name == "data" && type == "base64"))) {
      add_line(text, "", decode_file(object.path(name), value.string()));
    } else if (name == "file_id" || name == "file_url" || (name == "url" && type == "url")) {
      add_value(name, value, object.path(name), depth + 1, text);
      add_line(text, "", note_for("That file"));
    } else if (!is_string && is_among(name, {"input", "arguments", "action"})) {  // in a call, every field is data
      add_line(text, name, value.text());
    } else {
      const bool is_body =
          is_among(name, {"text", "content", "data"}) || (!is_string && is_among(name, {"source", "file"}));
      add_value(is_body ? "" : std::string_view(name), value, object.path(name), depth + 1, text);
    }
  }
}

void ContentReader::add_value(std::string_view label, JsonView value, const std::string& field, size_t depth,
                              std::string& text) {
  constexpr size_t deepest = 8;  // each level scans its text again
  const JsonView::Kind kind = value.kind();
  if (kind == JsonView::Kind::string) {
    std::string line = value.string();
    const bool is_file = line.starts_with("data:") && line.substr(0, 256).find(";base64,") != std::string::npos;
    return add_line(text, label, is_file ? decode_file(field, std::move(line)) : std::move(line));
  }
  if (depth > deepest || !value.elements().next()) return add_line(text, label, value.text());
  if (!label.empty()) add_line(text, "", fmt::format("{}:", label));
  if (kind == JsonView::Kind::object) return add_object(Fields(value, field + "."), depth, text);
  for (auto items = value.elements(); const auto item = items.next();) add_value("", *item, field, depth + 1, text);
}

std::string ContentReader::decode_file(const std::string& field, std::string base64) {
  const std::optional<std::string> bytes = decode_base64(base64);
  if (!bytes) return note_for("A file");
  if (bytes->starts_with("%PDF")) return note_for("A PDF file");
  if (text::valid_utf8_bytes(*bytes) == bytes->size() && bytes->find('\0') == std::string::npos) return *bytes;
  return images && image::is_image(*bytes) ? images->read(field, std::move(base64)) : note_for("A file");
}

}  // namespace strata::serve
