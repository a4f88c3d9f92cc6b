// How to load and run a model. The settings table in runtime/cli documents each field for users.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/experts/settings.hpp"
#include "runtime/plan/request.hpp"
#include "runtime/platform/row_reader.hpp"

namespace strata::engine {

enum class KvFormat : uint8_t { fp16, int8, k8v4, q4_0 };

// f32 keeps activations and K/V in F32, whatever the K/V format says.
enum class Precision : uint8_t { fast, f32 };

// An empty optional means "choose for me".
struct Options {
  std::filesystem::path model;

  std::string backend = "auto";
  std::vector<std::filesystem::path> plugin_dirs;
  std::map<std::string, std::map<std::string, std::string>> plugin_options;  // by plugin name
  std::optional<uint32_t> pool_workers;
  std::string cpu_isa;  // empty: the best that the processor has

  std::optional<uint32_t> max_context;  // default: the model's own, at most 32,768
  KvFormat kv = KvFormat::int8;
  Precision precision = Precision::fast;

  plan::Settings memory;      // the engine sets its max_context
  experts::Settings experts;  // the engine sets its `exact` and its callbacks
  RowIo ple_io = RowIo::direct;
};

// Both are optional and are called by one thread at a time. `notice` may also be called after loading.
struct Observer {
  std::function<void(std::string_view phase, uint64_t done_bytes, uint64_t total_bytes)> progress;
  std::function<void(const std::string& message)> notice;  // for the user: a warning, or a fallback taken
};

}  // namespace strata::engine
