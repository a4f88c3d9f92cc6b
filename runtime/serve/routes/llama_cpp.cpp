// llama.cpp's routes that need only the vocabulary.
#include "runtime/gguf/model_file.hpp"
#include "runtime/serve/reading/generation.hpp"
#include "runtime/serve/routes/routes.hpp"
#include "runtime/text/json.hpp"
#include "runtime/text/utf8.hpp"
#include "runtime/tokenizer/tokenizer.hpp"

namespace strata::serve::llama_cpp {

void tokenize(const Visit& visit) {
  constexpr size_t most_bytes = size_t{8} << 20;  // with pieces, the answer can be 25 times as long
  const Fields fields = visit.fields();
  const std::string text = fields.required_text("content");
  if (text.size() > most_bytes) throw bad_field("content", "may have at most 8 MiB");
  const host::Host::Lease lease = visit.lease(visit.offer(fields), host::Need::vocabulary);
  const tokenizer::Tokenizer& tokenizer = lease->model->engine->tokenizer();
  const auto control = fields.flag("parse_special").value_or(true) ? tokenizer::Control::on : tokenizer::Control::off;
  const bool has_pieces = fields.flag("with_pieces") == true;
  std::string items;
  for (const Token token :
       fields.flag("add_special") == true ? tokenizer.encode_prompt(text, control) : tokenizer.encode(text, control)) {
    const std::string_view bytes = tokenizer.bytes(token, tokenizer::Control::on);
    const auto piece = [&] {
      return text::valid_utf8_bytes(bytes) == bytes.size() ? Json(bytes)
                                                           : Json(std::vector<uint8_t>(bytes.begin(), bytes.end()));
    };
    items += (items.empty() ? "" : ",") +
             (has_pieces ? to_text({{"id", token}, {"piece", piece()}}) : std::to_string(token));
  }
  visit.answer(R"({"tokens":[)" + items + "]}");
}

void detokenize(const Visit& visit) {
  const Fields fields = visit.fields();
  if (!fields.has("tokens")) throw fields.missing("tokens");
  const std::vector<Token> tokens = read_token_ids(fields.find("tokens").value_or(JsonView()), "tokens");
  const host::Host::Lease lease = visit.lease(visit.offer(fields), host::Need::vocabulary);
  const tokenizer::Tokenizer& tokenizer = lease->model->engine->tokenizer();
  if (std::ranges::any_of(tokens, [&](size_t token) { return token >= tokenizer.size(); }))
    throw bad_field("tokens", fmt::format("must be ids from 0 to {}", tokenizer.size() - 1));
  visit.answer(to_text({{"content", text::repair_utf8(tokenizer.decode(tokens, tokenizer::Control::on))}}));
}

void properties(const Visit& visit) {
  const host::Host::Lease lease = visit.lease(visit.host.find(""), host::Need::vocabulary);
  const host::LoadedModel& model = *lease->model;
  const engine::Description& description = model.engine->description();
  const engine::Sampling& sampling = model.options.defaults.sampling;
  const Json parameters{{"temperature", sampling.temperature},
                        {"top_k", sampling.top_k},
                        {"top_p", sampling.top_p},
                        {"min_p", sampling.min_p},
                        {"repeat_penalty", sampling.repetition_penalty},
                        {"repeat_last_n", sampling.repetition_window},
                        {"presence_penalty", sampling.presence_penalty},
                        {"frequency_penalty", sampling.frequency_penalty}};
  visit.answer(to_text(
      {{"default_generation_settings", {{"n_ctx", description.max_context}, {"params", parameters}}},
       {"total_slots", description.parallel},
       {"model_alias", lease->offer.name},
       {"model_path", lease->offer.file.filename().string()},
       {"chat_template", model.options.chat_template.value_or(
                             model.engine->file().metadata().get_or<std::string>("tokenizer.chat_template", ""))},
       {"modalities", {{"vision", description.blindness.empty()}, {"audio", false}}},
       {"is_sleeping", !model.engine->statistics().is_loaded}}));
}

}  // namespace strata::serve::llama_cpp
