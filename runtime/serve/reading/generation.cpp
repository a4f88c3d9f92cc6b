#include "runtime/serve/reading/generation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace strata::serve {
namespace {

std::optional<Token> token_id(std::string_view digits) {
  Token id = -1;
  const bool is_whole = std::from_chars(digits.begin(), digits.end(), id).ptr == digits.end();
  return is_whole && id >= 0 ? std::optional(id) : std::nullopt;
}

// An object by token id, or llama.cpp's list of pairs, in which `false` bans a token.
std::map<Token, float> read_logit_bias(JsonView given) {
  constexpr size_t most_entries = 1024;
  std::map<Token, float> biases;
  const auto fault = [&] {
    return bad_field("logit_bias",
                     fmt::format("must map up to {} token ids to numbers from -100 to 100", most_entries));
  };
  if (given.kind() < JsonView::Kind::array) throw fault();
  for (auto elements = given.elements(); const auto element = elements.next();) {
    JsonView::Elements pair = element->elements();
    const bool is_pair = given.kind() == JsonView::Kind::array;
    const std::optional<Token> token =
        token_id(is_pair ? std::string(pair.next().value_or(JsonView()).text()) : element->string());
    const JsonView bias = (is_pair ? pair : elements).next().value_or(JsonView());
    if (!token || (bias.kind() != JsonView::Kind::number && bias.text() != "false") || biases.size() == most_entries)
      throw fault();
    biases[*token] = bias.text() == "false" ? -100 : static_cast<float>(std::clamp(bias.number(), -1e9, 1e9));
  }
  return biases;
}

// The engine checks the ranges.
void read_sampling(const Fields& fields, engine::Sampling& sampling) {
  const auto read = [&](const std::string& name, float& value) { value = fields.number(name).value_or(value); };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("repeat_penalty", sampling.repetition_penalty);
  read("repetition_penalty", sampling.repetition_penalty);
  // Other servers' clients send -1 for "off" and for "any seed".
  sampling.top_k = fields.count("top_k", -1).value_or(sampling.top_k);
  if (const auto window = fields.integer("repeat_last_n", -1))
    sampling.repetition_window = static_cast<uint32_t>(std::min<uint64_t>(*window, UINT32_MAX));
  if (const auto seed = fields.integer("seed")) {
    sampling.seed = *seed == -1 ? std::nullopt : std::optional(static_cast<uint64_t>(*seed));
  }
}

std::vector<std::string> read_stop_strings(JsonView stop, const std::string& name) {
  constexpr size_t most_strings = 64;
  constexpr size_t longest_bytes = 1024;
  std::vector<std::string> strings;
  const auto add = [&](JsonView item) {
    if (item.kind() != JsonView::Kind::string || strings.size() == most_strings ||
        strings.emplace_back(item.string()).size() > longest_bytes) {
      throw bad_field(name, fmt::format("must be a text or a list of up to {}, each of at most {} bytes", most_strings,
                                        longest_bytes));
    }
  };
  if (stop.kind() != JsonView::Kind::array) add(stop);
  for (auto items = stop.elements(); const auto item = items.next();) add(*item);
  return strings;
}

}  // namespace

engine::Request read_request(const Fields& fields, const ServedModel& model, const std::string& cap_name) {
  constexpr size_t most_stop_tokens = 64;
  engine::Request request = model.defaults;
  read_sampling(fields, request.sampling);
  if (const auto biases = fields.find("logit_bias")) request.sampling.logit_bias = read_logit_bias(*biases);
  if (fields.integer("n_predict") >= 0) request.max_tokens = fields.count("n_predict");  // llama.cpp's -1 is no limit
  for (const std::string& name : {std::string("max_new_tokens"), std::string("max_tokens"), cap_name}) {
    if (const auto cap = fields.count(name)) request.max_tokens = cap;
  }
  for (const char* name : {"stop", "stop_sequences"}) {
    if (const auto stop = fields.find(name)) request.stop_strings = read_stop_strings(*stop, name);
  }
  if (const auto list = fields.find("stop_token_ids")) request.stop_tokens = read_token_ids(*list, "stop_token_ids");
  if (request.stop_tokens.size() > most_stop_tokens)
    throw bad_field("stop_token_ids", fmt::format("may have at most {} entries", most_stop_tokens));
  request.ignore_end_of_reply = fields.flag("ignore_eos").value_or(request.ignore_end_of_reply);
  return request;
}

std::vector<Token> read_token_ids(JsonView list, const std::string& field) {
  if (list.kind() != JsonView::Kind::array) throw bad_field(field, "must be a list of token ids", "invalid_type");
  std::vector<Token> tokens;
  for (auto items = list.elements(); const auto item = items.next();) {
    const std::optional<Token> token = token_id(item->text());
    if (!token)
      throw bad_field(field, fmt::format("must be a list of token ids, but item {} is no token id", tokens.size()));
    tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace strata::serve
