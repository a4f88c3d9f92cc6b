// The server's routes.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

#include "runtime/engine/engine.hpp"
#include "runtime/serve/dialect.hpp"

namespace strata::serve {

struct ServiceOptions {
  size_t max_queue = 0;
  std::chrono::milliseconds keep_alive{};
  // All three are called on the engine's thread.
  std::function<void(const engine::Result&)> on_result;
  std::function<void(const std::exception&)> on_failure;
  std::function<void()> on_device_lost;  // no later request can succeed
};

// Answers status 503 until it has a model, so that the port can be bound before loading.
class Service final : public http::Handler {
 public:
  explicit Service(ServiceOptions options);
  ~Service() override;

  // Called once, while requests may be coming in.
  void open(std::unique_ptr<engine::Engine> engine, std::string model_name, engine::Request defaults);

  void handle(http::Exchange& exchange) override;
  [[nodiscard]] http::Response explain(const http::Request& request, const http::Refusal& refusal) const override;

 private:
  struct Loaded;
  struct Route;

  static const Route* find_route(const std::string& path);
  [[nodiscard]] Loaded& loaded() const;
  engine::Result run_on_engine(engine::Engine& engine, const engine::Request& request) const;

  void health(http::Exchange& exchange, const Dialect& dialect);
  void metrics(http::Exchange& exchange, const Dialect& dialect);
  void generate(http::Exchange& exchange, const Dialect& dialect);

  ServiceOptions options_;
  std::unique_ptr<Loaded> loaded_;
  std::atomic<bool> is_open_ = false;  // publishes loaded_
};

}  // namespace strata::serve
