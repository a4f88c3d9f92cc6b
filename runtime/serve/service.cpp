#include "runtime/serve/service.hpp"

#include <fmt/format.h>
#include <array>

#include "runtime/serve/page.hpp"

namespace strata::serve {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;
  void (*answer)(const Visit&) = nullptr;         // none for the page's files
  const Dialect* dialect = &openai::completions;  // which also words the route's errors
  bool needs_key = true;
  bool is_polled = false;  // so only its failures are logged
};

const Route* find_route(const std::string& path) {
  static constexpr Route page_file{.method = "GET", .path = "/page", .needs_key = false, .is_polled = true};
  static constexpr std::array routes{
      Route{.method = "GET", .path = "/health", .answer = health, .needs_key = false, .is_polled = true},
      Route{.method = "GET", .path = "/metrics", .answer = metrics, .is_polled = true},
      Route{.method = "GET", .path = "/monitor", .answer = monitor, .is_polled = true},
      Route{.method = "GET", .path = "/downloads", .answer = list_downloads, .is_polled = true},
      Route{"POST", "/pull", start_download},
      Route{"POST", "/v1/vram", set_vram},
      Route{"POST", "/load", load_model},
      Route{"POST", "/unload", unload_model},
      Route{"GET", "/v1/models", list_models},
      Route{"POST", "/v1/completions", generate, &openai::completions},
      Route{"POST", "/v1/chat/completions", generate, &openai::chat_completions},
      Route{"POST", "/v1/responses", generate, &openai::responses},
      Route{"POST", "/v1/messages", generate, &anthropic::messages},
      Route{"POST", "/v1/messages/count_tokens", count_tokens, &anthropic::messages},
      Route{"POST", "/api/chat", ollama::generate_or_load, &ollama::chat},
      Route{"POST", "/api/generate", ollama::generate_or_load, &ollama::generate},
      Route{"GET", "/api/tags", ollama::list_tags, &ollama::chat},
      Route{"GET", "/api/ps", ollama::list_running, &ollama::chat},
      Route{"POST", "/api/show", ollama::show, &ollama::chat},
      Route{"GET", "/api/version", ollama::version, &ollama::chat},
      Route{"POST", "/tokenize", llama_cpp::tokenize},
      Route{"POST", "/detokenize", llama_cpp::detokenize},
      Route{"GET", "/props", llama_cpp::properties},
      Route{"POST", "/infill", generate, &llama_cpp::infill},
  };
  static constexpr Route one_model{"GET", "/v1/models/", show_model};
  if (path.starts_with(one_model.path) && path != one_model.path) return &one_model;
  for (const Route& route : routes) {
    if (route.path == path) return &route;
  }
  return is_page_path(path) ? &page_file : nullptr;
}

}  // namespace

void Service::screen(const http::Request& request) const {
  options_.access.refuse_foreign(request);
  const Route* route = find_route(request.path);
  const bool is_open_to_all = request.method == "OPTIONS" || (route != nullptr && !route->needs_key);
  if (!is_open_to_all) options_.access.refuse_without_key(request);
}

http::Headers Service::common_headers(const http::Request& request) const {
  return options_.access.cross_origin_headers(request);
}

void Service::handle(http::Exchange& exchange) {
  const http::Request& request = exchange.request();
  if (request.method == "OPTIONS") return exchange.respond({.body = "{}"});  // a browser asks for the common headers
  const Route* route = find_route(request.path);
  if (route == nullptr) throw http::Refusal(404, "not_found", "there is no such route; docs/server.md lists them");
  if ((request.method == "HEAD" ? "GET" : request.method) != route->method) {
    throw http::Refusal(405, "method_not_allowed", "this route takes " + std::string(route->method));
  }
  if (route->answer == nullptr) return exchange.respond(page_response(request.path).value());
  host::Host* host = host_;
  if (host == nullptr) throw http::Refusal(503, "model_loading", "the model is still loading; try again shortly");
  try {
    route->answer({options_, *host, exchange, *route->dialect});
  } catch (const host::UnknownModel& unknown) {
    throw http::Refusal(404, "model_not_found", unknown.what(), "model");
  } catch (const engine::ContextOverflow& overflow) {
    throw route->dialect->overflow(overflow);
  } catch (const engine::QueueFull& full) {
    throw http::Refusal(429, "queue_full", full.what());
  } catch (const engine::InvalidRequest& invalid) {
    throw http::Refusal(400, "invalid_value", invalid.what());
  }
}

http::Response Service::explain(const http::Request& request, const http::Refusal& refusal) const {
  const Route* route = find_route(request.path);
  const Dialect& dialect = route != nullptr ? *route->dialect : openai::completions;
  http::Response response{.status = refusal.status(), .body = dialect.error_body(refusal)};
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (response.status == 405 && route != nullptr) response.headers.emplace_back("Allow", route->method);
  if (response.status == 429 || response.status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

// It takes the method and the path from the table, since the request's own could hold any text.
void Service::log(const http::Request& request, int status, std::string_view note) const {
  const Route* route = find_route(request.path);
  if (request.method == "OPTIONS" || (route != nullptr && route->is_polled && (status == 200 || status == 503))) return;
  options_.log(fmt::format("{} {}{}{}",
                           route != nullptr ? fmt::format("{} {}", route->method, route->path) : "(no route)",
                           status != 0 ? std::to_string(status) : "-", note.empty() ? "" : " ", note));
}

}  // namespace strata::serve
