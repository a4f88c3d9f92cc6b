// The images that a request carries. It never fetches an address or opens a path.
#pragma once

#include "runtime/chat/images.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

// An image that cannot be shown becomes a note to the model, and a fault.
class RequestImages {
 public:
  // `reader` must outlive it.
  RequestImages(const image::Reader& reader, uint32_t max_context) : reader_(reader), room_tokens_(max_context) {}

  // Both return what stands for it in the text. `data` is base64 or a data URL.
  std::string read_block(const Fields& block);
  std::string read(const std::string& field, std::string data);

  // The first since the last call.
  std::optional<http::Refusal> take_fault() { return std::exchange(fault_, std::nullopt); }
  [[nodiscard]] const std::set<std::string>& warnings() const { return warnings_; }

  chat::Images images;

 private:
  std::string leave_out(const std::string& field, const std::string& problem);

  const image::Reader& reader_;
  int64_t room_tokens_;
  size_t count_ = 0;
  std::optional<http::Refusal> fault_;
  std::set<std::string> warnings_;
};

}  // namespace strata::serve
