// Exceptions on one side of the ABI, statuses across it.
#pragma once

#include <strata/plugin.h>

#include <algorithm>
#include <exception>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace strata::sdk {

class Error : public std::runtime_error {
 public:
  Error(strata_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] strata_status status() const { return status_; }

 private:
  strata_status status_;
};

// Fills one of the ABI's fixed text fields, cutting what does not fit.
inline void copy_text(std::span<char> field, std::string_view text) {
  field[text.copy(field.data(), field.size() - 1)] = '\0';
}

// Runs `body` and turns whatever it throws into a status and a message.
template <class Body>
strata_status guarded(strata_error* error, Body&& body) noexcept {
  try {
    body();
    return STRATA_OK;
  } catch (const Error& failure) {
    copy_text(error->message, failure.what());
    return failure.status();
  } catch (const std::bad_alloc&) {
    copy_text(error->message, "out of host memory; close other programs or use a smaller model");
    return STRATA_OUT_OF_MEMORY;
  } catch (const std::exception& failure) {
    copy_text(error->message, failure.what());
    return STRATA_FAILED;
  }
}

}  // namespace strata::sdk
