// POST /api/chat and /api/generate
#include <array>

#include "runtime/serve/dialects/chat_messages.hpp"
#include "runtime/serve/dialects/ollama_writer.hpp"
#include "runtime/serve/dialects/openai.hpp"
#include "runtime/serve/reading/constraints.hpp"
#include "runtime/serve/reading/raw_prompt.hpp"

namespace strata::serve::ollama {
namespace {

// Those that are read, and those about hardware, which the server's own settings decide.
constexpr auto known_options =
    std::to_array<std::string_view>({"frequency_penalty", "min_p",          "num_predict", "presence_penalty",
                                     "repeat_last_n",     "repeat_penalty", "seed",        "stop",
                                     "temperature",       "top_k",          "top_p",       "f16_kv",
                                     "low_vram",          "main_gpu",       "num_batch",   "num_ctx",
                                     "num_gpu",           "num_keep",       "num_thread",  "numa",
                                     "use_mlock",         "use_mmap"});

ChatRequest start_request(const Fields& fields, const ServedModel& model, size_t body_bytes) {
  const Fields options = fields.object("options");
  ChatRequest asked(model, body_bytes, read_request(options, model, "max_tokens"));
  if (options.integer("num_predict") > 0) asked.request.max_tokens = options.count("num_predict");
  if (fields.flag("logprobs") == true)
    asked.request.logprobs = openai::read_logprob_count(fields, "top_logprobs").value_or(0);
  for (const Fields::Member& option : options.members()) {
    if (options.has(option.name) && std::ranges::count(known_options, option.name) == 0)
      asked.warnings.emplace("some of the `options` are not supported, and had no effect");
  }
  if (options.integer("num_ctx") > model.max_context)
    asked.warnings.insert(fmt::format("the context holds {} tokens, whatever `num_ctx` says", model.max_context));
  read_thinking(fields, /*is_opt_in=*/false, asked.conversation);
  return asked;
}

// The field `format`, as the JSON of OpenAI's response_format.
std::string answer_format(const Fields& fields) {
  if (!fields.is_text("format")) {
    const std::optional<std::string> schema = fields.json("format");
    return schema ? R"({"type":"json_schema","schema":)" + *schema + "}" : "{}";
  }
  const std::string word = fields.required_text("format");
  if (!word.empty() && word != "json") throw bad_field("format", R"(must be "json" or a JSON schema)");
  return word.empty() ? "{}" : R"({"type":"json_object"})";
}

Call complete(Call call, TextField field, const Fields& fields, const ServedModel& model) {
  return with_writer(std::move(call), make_writer(field, fields.flag("stream").value_or(true), model), fields);
}

Call make_chat_call(ChatRequest asked, const Fields& fields, const ServedModel& model) {
  const std::string format = answer_format(fields);
  return make_call(std::move(asked), fields, Fields(JsonView::parse(format), "format."), model);
}

Call make_raw_call(ChatRequest asked, const Fields& fields, const std::string& suffix, const ServedModel& model) {
  fields.refuse_unless("images", {"[]"});
  fields.refuse_unless("system", {R"("")"});
  asked.request.prompt = read_raw_prompt(fields.find("prompt").value_or(JsonView::parse(R"("")")), model);
  if (!suffix.empty()) fill_in_the_middle({.field = "suffix", .suffix = suffix}, model, asked.request);
  const std::string format = answer_format(fields);
  grammar::Shortfall shortfall;
  Call call{.warnings = std::move(asked.warnings)};
  call.turns.push_back(
      {.request = std::move(asked.request),
       .answer_grammar = read_answer_grammar(fields, Fields(JsonView::parse(format), "format."), model, shortfall)});
  call.warnings.insert(shortfall.describe());
  return call;
}

Call read_chat(const std::string& body, const ServedModel& model) {
  const Fields fields = parse_request_body(body);
  ChatRequest asked = start_request(fields, model, body.size());
  openai::read_messages_and_tools(fields, asked);
  if (asked.ends_with_assistant_text()) asked.continue_last_message();
  return complete(make_chat_call(std::move(asked), fields, model), TextField::message, fields, model);
}

Call read_generation(const std::string& body, const ServedModel& model) {
  using strata::chat::Role;
  const Fields fields = parse_request_body(body);
  fields.refuse_unless("template", {R"("")"});
  fields.refuse_unless("context", {"[]"});
  ChatRequest asked = start_request(fields, model, body.size());
  const std::string suffix = fields.text("suffix").value_or("");
  if (fields.flag("raw") == true || !suffix.empty())
    return complete(make_raw_call(std::move(asked), fields, suffix, model), TextField::response, fields, model);
  if (const std::string system = fields.text("system").value_or(""); !system.empty())
    asked.add_message({.role = Role::system, .content = system});
  std::string question = openai::read_image_list(fields, asked.content);
  add_paragraph(question, fields.text("prompt").value_or(""));
  asked.add_message({.role = Role::user, .content = std::move(question)});
  return complete(make_chat_call(std::move(asked), fields, model), TextField::response, fields, model);
}

}  // namespace

const Dialect chat{.read = read_chat, .overflow = openai::overflow_refusal, .error_body = error_body};
const Dialect generate{.read = read_generation, .overflow = openai::overflow_refusal, .error_body = error_body};

}  // namespace strata::serve::ollama
