// What each client must be told of a server. None of it touches the client's own files.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/platform/programs.hpp"

namespace strata::cli {

struct ServedAt {
  std::string address;  // such as "http://127.0.0.1:8080"
  std::string key;      // not empty, since clients insist on one
  std::string model;
  uint32_t context_tokens = 0;
  bool sees_images = false;
};

// It has one of the two.
struct Client {
  std::string_view name;
  ProgramCall (*call)(const ServedAt&) = nullptr;  // the key is only in its variables, which other users cannot read
  std::string (*instructions)(const ServedAt&) = nullptr;
};

// Throws UsageError.
const Client& client_named(const std::string& name);
std::vector<std::string> client_names();

}  // namespace strata::cli
