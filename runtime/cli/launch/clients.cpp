#include "runtime/cli/launch/clients.hpp"

#include <fmt/format.h>
#include <array>

#include "runtime/cli/command.hpp"
#include "runtime/cli/messages.hpp"
#include "runtime/platform/environment.hpp"
#include "runtime/text/ascii.hpp"
#include "runtime/text/json.hpp"

namespace strata::cli {
namespace {

// Clients keep this much of the context free.
uint32_t reply_tokens(const ServedAt& served) { return std::min(32'000U, served.context_tokens / 4); }

// A proxy could not reach the server, and would read the prompts.
ProgramCall past_proxies(ProgramCall call, const ServedAt& served) {
  const size_t start = served.address.find_first_not_of('[', std::string_view("http://").size());
  const size_t end = std::min(served.address.find(']'), served.address.rfind(':'));
  const std::string host = served.address.substr(start, end - start);
  if (!variable("HTTP_PROXY") && !variable("http_proxy") && !variable("HTTPS_PROXY") && !variable("https_proxy") &&
      !variable("ALL_PROXY") && !variable("all_proxy"))
    return call;
  const std::optional<std::string> exempt = variable("no_proxy") ? variable("no_proxy") : variable("NO_PROXY");
  for (const char* name : {"NO_PROXY", "no_proxy"})
    call.variables[name] = exempt == "*" ? "*" : host + (exempt ? "," + *exempt : "");
  return call;
}

// As a flag, since the `env` of the user's settings.json would win over the environment.
ProgramCall claude_code(const ServedAt& served) {
  Json variables{{"ANTHROPIC_BASE_URL", served.address},
                 {"ANTHROPIC_API_KEY", ""},
                 {"CLAUDE_CODE_USE_BEDROCK", ""},
                 {"CLAUDE_CODE_USE_VERTEX", ""},
                 {"CLAUDE_CODE_USE_FOUNDRY", ""},
                 {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(served.context_tokens)},
                 {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(reply_tokens(served))}};
  for (const char* name : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                           "ANTHROPIC_DEFAULT_HAIKU_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"})
    variables[name] = served.model;
  ProgramCall call{{"claude", "--settings", to_text({{"env", variables}})}, {{"ANTHROPIC_AUTH_TOKEN", served.key}}};
  for (const auto& [name, value] : variables.items())
    call.variables[name] = value == "" ? std::nullopt : std::optional(value.get<std::string>());
  return past_proxies(call, served);
}

ProgramCall codex(const ServedAt& served) {
  ProgramCall call{{"codex"}, {{"STRATA_KEY", served.key}}};
  for (const std::string& setting : std::vector<std::string>{
           "model=" + in_quotes(served.model), R"(model_provider="strata")",
           fmt::format("model_context_window={}", served.context_tokens), R"(model_providers.strata.name="Strata")",
           "model_providers.strata.base_url=" + in_quotes(served.address + "/v1"),
           R"(model_providers.strata.wire_api="responses")", R"(model_providers.strata.env_key="STRATA_KEY")"}) {
    call.words.insert(call.words.end(), {"-c", setting});
  }
  return past_proxies(call, served);
}

ProgramCall opencode(const ServedAt& served) {
  const Json inputs = served.sees_images ? Json::array({"text", "image"}) : Json::array({"text"});
  const Json model{{"limit", {{"context", served.context_tokens}, {"output", reply_tokens(served)}}},
                   {"modalities", {{"input", inputs}, {"output", Json::array({"text"})}}}};
  const Json provider{{"npm", "@ai-sdk/openai-compatible"},
                      {"name", "Strata"},
                      {"options", {{"baseURL", served.address + "/v1"}, {"apiKey", served.key}}},
                      {"models", {{served.model, model}}}};
  const Json settings{{"model", "strata/" + served.model},
                      {"small_model", "strata/" + served.model},
                      {"provider", {{"strata", provider}}}};
  return past_proxies({{"opencode"}, {{"OPENCODE_CONFIG_CONTENT", to_text(settings)}}}, served);
}

std::string aider(const ServedAt& served) {
  const std::string model = "openai/" + served.model;
  const Json limits{{model,
                     {{"max_input_tokens", served.context_tokens - reply_tokens(served)},
                      {"max_output_tokens", reply_tokens(served)},
                      {"litellm_provider", "openai"},
                      {"mode", "chat"},
                      {"supports_vision", served.sees_images}}}};
  return fmt::format("In .aider.model.metadata.json:\n{}\n\nThen:\n{}\n", to_text(limits),
                     shell_text({{"aider", "--model", model},
                                 {{"OPENAI_API_BASE", served.address + "/v1"}, {"OPENAI_API_KEY", served.key}}}));
}

std::string cline(const ServedAt& served) {
  return fmt::format(
      "API Provider: OpenAI Compatible\nBase URL: {}/v1\nAPI Key: {}\nModel ID: {}\nContext Window Size: {}\nSupports "
      "Images: {}\n",
      served.address, served.key, served.model, served.context_tokens, served.sees_images ? "yes" : "no");
}

std::string continue_dev(const ServedAt& served) {
  return fmt::format(
      "# In ~/.continue/config.yaml\nmodels:\n  - name: Strata\n    provider: openai\n    model: {}\n    apiBase: "
      "{}/v1\n"
      "    apiKey: {}\n    capabilities: [tool_use{}]\n    defaultCompletionOptions:\n      contextLength: {}\n",
      in_quotes(served.model), served.address, served.key, served.sees_images ? ", image_input" : "",
      served.context_tokens);
}

std::string open_webui(const ServedAt& served) {
  return fmt::format(
      "Under Admin Settings, Connections, add an OpenAI connection.\nURL: {}/v1\nKey: {}\nModel: {}\n\n"
      "In Docker, the URL's host is host.docker.internal, and the server needs\n"
      "--host 0.0.0.0 --api-key-file FILE --allow-host host.docker.internal\n",
      served.address, served.key, served.model);
}

constexpr std::array clients{Client{"claude", claude_code},
                             Client{"codex", codex},
                             Client{"opencode", opencode},
                             Client{"aider", nullptr, aider},
                             Client{"cline", nullptr, cline},
                             Client{"continue", nullptr, continue_dev},
                             Client{"open-webui", nullptr, open_webui}};

}  // namespace

const Client& client_named(const std::string& name) {
  const auto letters = [](std::string_view text) {
    std::string kept = ascii::lower(text);
    std::erase_if(kept, [](char letter) { return letter == '-' || letter == '_' || letter == ' '; });
    return kept;
  };
  for (const Client& client : clients) {
    if (letters(client.name) == letters(name)) return client;
  }
  throw UsageError(fmt::format("CLIENT must be one of {}, not '{}'", fmt::join(client_names(), ", "), name));
}

std::vector<std::string> client_names() {
  std::vector<std::string> names(clients.size());
  std::ranges::transform(clients, names.begin(), [](const Client& client) { return std::string(client.name); });
  return names;
}

}  // namespace strata::cli
