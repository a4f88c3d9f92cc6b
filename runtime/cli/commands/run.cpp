// strata run: one answer to one prompt.
#include <fmt/format.h>
#include <unistd.h>

#include <exception>

#include "runtime/cli/engine_settings.hpp"
#include "runtime/cli/interrupt.hpp"
#include "runtime/cli/loading.hpp"
#include "runtime/cli/progress.hpp"
#include "runtime/cli/reply_statistics.hpp"
#include "runtime/cli/streams.hpp"
#include "runtime/text/chatml.hpp"

namespace strata::cli {
namespace {

std::vector<Token> encode_question(const text::Tokenizer& tokenizer, const std::string& prompt,
                                   const Invocation& invocation) {
  if (invocation.settings.flag("raw")) return tokenizer.encode_prompt(prompt, text::Control::on);
  if (!text::supports_chatml(tokenizer)) {
    throw std::runtime_error(
        fmt::format("{} does not use the ChatML format; pass --raw, with a prompt in the model's own",
                    invocation.argument.string()));
  }
  std::vector<text::ChatTurn> turns;
  if (const auto system = invocation.settings.text("system")) turns.push_back({"system", *system});
  turns.push_back({"user", prompt});
  return text::chatml_prompt(tokenizer, turns);
}

// Prints the reply as it comes. Ctrl-C, or output that fails, stops the engine between two of its steps.
engine::Result stream_reply(engine::Engine& engine, engine::Request request) {
  const Interrupt interrupt;
  const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  Progress progress;
  std::exception_ptr output_failure;
  request.is_cancelled = [&] { return interrupt.raised() || output_failure; };
  request.on_prompt_progress = [&](uint32_t done, uint32_t total) { progress.show("reading the prompt", done, total); };
  request.on_token = [&](Token, std::string_view text) {
    progress.clear();
    try {
      write_output(to_terminal ? printable(text) : text);
    } catch (const std::exception&) {
      output_failure = std::current_exception();
    }
  };
  engine::Result result = engine.generate(request);
  if (output_failure) std::rethrow_exception(output_failure);
  if (!result.text.empty() && !result.text.ends_with('\n')) write_output("\n");
  return result;
}

void report_cut(const engine::Result& result, const engine::Description& model) {
  if (result.finish == engine::Finish::max_tokens) {
    tell_user(fmt::format("the answer was cut at {} tokens; raise --max-tokens for more", result.tokens.size()));
  } else if (result.finish == engine::Finish::context_full) {
    tell_user(fmt::format("the answer was cut because the context of {} tokens is full; raise --max-context for more",
                          model.max_context));
  }
}

}  // namespace

ExitCode run_command(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const std::optional<std::string> prompt = text_or_file(settings, "prompt");
  if (!prompt) throw UsageError("there is no prompt; pass -p TEXT or --prompt-file FILE");
  if (settings.flag("raw") && settings.text("system"))
    tell_user("--raw has no system message, so that one is not used");

  const std::unique_ptr<engine::Engine> engine = load_engine(engine_options(invocation));
  engine::Request request = request_defaults(settings, engine->description().default_sampling);
  request.prompt = encode_question(engine->tokenizer(), *prompt, invocation);
  const engine::Result result = stream_reply(*engine, std::move(request));

  report_cut(result, engine->description());
  if (settings.flag("stats")) write_diagnostic(device_line(*engine) + "\n" + reply_statistics(result));
  return result.finish == engine::Finish::cancelled ? ExitCode::interrupted : ExitCode::success;
}

}  // namespace strata::cli
