#include "runtime/serve/reading/request_images.hpp"

#include <fmt/core.h>

#include "runtime/serve/reading/base64.hpp"

namespace strata::serve {
namespace {

constexpr size_t most_images = 1024;
constexpr const char* elsewhere_problem =
    "is only named, but this server fetches no URL and opens no file; send its bytes as base64 or a data URL";

}  // namespace

// The APIs and MCP nest it under different names.
std::string RequestImages::read_block(const Fields& block) {
  for (const char* name : {"image_url", "source", "image", "url", "data", "file_data", "result"}) {
    if (block.is_text(name)) return read(block.path(name), block.required_text(name));
    const JsonView inner = block.find(name).value_or(JsonView());
    if (inner.kind() == JsonView::Kind::object) return read_block(block.object(name));
  }
  std::string field = block.path("");
  if (!field.empty()) field.pop_back();
  return leave_out(field, elsewhere_problem);
}

std::string RequestImages::read(const std::string& field, std::string data) {
  if (++count_ > most_images)
    return leave_out(field, fmt::format("is one too many; send at most {} images", most_images));
  const bool is_data_url = data.starts_with("data:");
  std::optional<std::string> file = decode_base64(std::move(data));
  if (!file) return leave_out(field, is_data_url ? "is a data URL that is not in base64" : elsewhere_problem);
  try {
    const image::SharedImage image = reader_.inspect(std::move(*file));
    room_tokens_ -= static_cast<int64_t>(image->cells.pixels());
    if (room_tokens_ > 0) reader_.check(*image);  // otherwise the request is too long anyway
    return images.add(image);
  } catch (const image::Error& error) {
    return leave_out(field, error.what());
  }
}

std::string RequestImages::leave_out(const std::string& field, const std::string& problem) {
  if (!fault_) fault_ = bad_field(field, problem, "invalid_image");
  constexpr size_t most_warnings = 4;
  if (warnings_.size() < most_warnings) warnings_.insert("the model got a note in place of an image that " + problem);
  return fmt::format("[An image was left out here: it {}.]", problem);
}

}  // namespace strata::serve
