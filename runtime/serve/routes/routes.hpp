// What answers each route. service.cpp has their table.
#pragma once

#include "runtime/host/downloader.hpp"
#include "runtime/host/host.hpp"
#include "runtime/serve/access.hpp"
#include "runtime/serve/dialect.hpp"
#include "runtime/serve/reading/fields.hpp"

namespace strata::serve {

struct ServiceOptions {
  Access access;
  std::chrono::milliseconds keep_alive{};
  host::Downloader* downloader = nullptr;  // null forbids downloads
  // These may be called from several threads at once.
  std::function<void(const std::string& line)> log = [](const std::string& /*line*/) {};
  std::function<void(const engine::Result&)> on_result;
  std::function<void(const std::exception&)> on_failure;
  std::function<void(const std::string& cause)> on_fatal;  // no later request can succeed
};

// One request, and all that may serve it.
struct Visit {
  // An empty body has no fields.
  [[nodiscard]] Fields fields() const;
  // The one that the field `model` names.
  [[nodiscard]] host::Offer offer(const Fields& fields) const;
  [[nodiscard]] host::Host::Lease lease(const host::Offer& offer, host::Need need) const;
  [[nodiscard]] host::Host::Poll poll() const;
  void report(const std::exception& failure) const;
  void answer(std::string json) const { exchange.respond({.body = std::move(json)}); }

  const ServiceOptions& options;
  host::Host& host;
  http::Exchange& exchange;
  const Dialect& dialect;
};

ServedModel served_model(const host::LoadedModel& loaded);

// generation.cpp
void generate(const Visit& visit);
void generate_with(const Visit& visit, const host::Host::Lease& lease);
void count_tokens(const Visit& visit);

// status.cpp
void health(const Visit& visit);
void metrics(const Visit& visit);
void monitor(const Visit& visit);
void list_models(const Visit& visit);
void show_model(const Visit& visit);

// sharing.cpp
void set_vram(const Visit& visit);
void load_model(const Visit& visit);
void unload_model(const Visit& visit);

// downloads.cpp
void list_downloads(const Visit& visit);
void start_download(const Visit& visit);

namespace ollama {
void generate_or_load(const Visit& visit);
void list_tags(const Visit& visit);
void list_running(const Visit& visit);
void show(const Visit& visit);
void version(const Visit& visit);
}  // namespace ollama

namespace llama_cpp {
void tokenize(const Visit& visit);
void detokenize(const Visit& visit);
void properties(const Visit& visit);
}  // namespace llama_cpp

}  // namespace strata::serve
