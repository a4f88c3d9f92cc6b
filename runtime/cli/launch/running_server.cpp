#include "runtime/cli/launch/running_server.hpp"

#include <fmt/format.h>
#include <thread>

#include "runtime/serve/http/client.hpp"
#include "runtime/text/encoding.hpp"
#include "runtime/text/json.hpp"

namespace strata::cli {
namespace {

std::runtime_error foreign(const http::Endpoint& endpoint) {
  return std::runtime_error(fmt::format(
      "the program at {} is not this version of Strata; stop it, or choose another --port", endpoint.text()));
}

Json reply_to(const http::Endpoint& endpoint, const std::string& key, http::Request request) {
  constexpr std::chrono::hours longest_load{1};
  if (!key.empty()) request.headers.emplace_back("Authorization", "Bearer " + key);
  const std::optional<http::Response> response = http::ask(endpoint, request, longest_load);
  Json reply = response ? try_parse_json(response->body).value_or(Json()) : Json();
  if (response && response->status == 200 && reply.is_object()) return reply;
  const auto message = "/error/message"_json_pointer;
  if (!reply.contains(message) || !reply[message].is_string() || reply["error"].value("code", Json()) == "not_found")
    throw foreign(endpoint);
  throw std::runtime_error(
      fmt::format("the server at {} says: {}", endpoint.text(), reply[message].get<std::string>()));
}

std::string name_of(const std::filesystem::path& model) {
  std::error_code is_a_name;
  return (std::filesystem::is_regular_file(model, is_a_name) ? model.stem() : model).string();
}

}  // namespace

ServedAt served_at(const http::Endpoint& endpoint, const std::string& key) {
  return {.address = "http://" + endpoint.text(), .key = key.empty() ? "none" : key};
}

bool RunningServer::is_there() const {
  constexpr std::chrono::seconds patience{10};
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    const std::optional<http::Response> health = http::ask(endpoint_, {.method = "GET", .path = "/health"}, patience);
    if (!health) return false;
    if (health->body == R"({"status":"ok"})" || health->body.find("engine_stuck") != std::string::npos) return true;
    if (health->body.find("model_loading") == std::string::npos) throw foreign(endpoint_);
  }
}

ServedAt RunningServer::load(const std::filesystem::path& model) const {
  const Json loaded =
      reply_to(endpoint_, key_, {.method = "POST", .path = "/load", .body = to_text({{"model", name_of(model)}})});
  if (!loaded.contains("max_model_len")) throw foreign(endpoint_);
  // A server with one model answers to any name.
  if (name_of(model) != model &&
      reply_to(endpoint_, key_, {.method = "GET", .path = "/props"}).value("model_path", "") != model.filename()) {
    throw std::runtime_error(
        fmt::format("the server at {} has another model; stop it, or choose another --port", endpoint_.text()));
  }
  ServedAt served = served_at(endpoint_, key_);
  served.model = loaded.at("model");
  served.context_tokens = loaded.at("max_model_len");
  served.sees_images = loaded.at("sees_images");
  return served;
}

ServedAt RunningServer::describe(const std::filesystem::path& model) const {
  const Json shown =
      reply_to(endpoint_, key_, {.method = "POST", .path = "/api/show", .body = to_text({{"model", name_of(model)}})});
  ServedAt served = served_at(endpoint_, key_);
  served.model = shown.value("/model_info/general.basename"_json_pointer, "");
  served.sees_images = std::ranges::count(shown.value("capabilities", std::vector<std::string>()), "vision") > 0;
  served.context_tokens =
      reply_to(endpoint_, key_, {.method = "GET", .path = "/v1/models/" + text::percent_encoded(served.model)})
          .value("max_model_len", 0U);
  return served;
}

}  // namespace strata::cli
