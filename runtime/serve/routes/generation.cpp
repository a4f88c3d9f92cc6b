// The routes that run a model.
#include <fmt/format.h>

#include "runtime/serve/relay.hpp"
#include "runtime/serve/routes/routes.hpp"

namespace strata::serve {
namespace {

// Of all the choices of a request.
class Tally {
 public:
  void add(const engine::Result& result) {
    prompt_tokens_ += result.prompt_tokens;
    cached_tokens_ += result.cached_tokens;
    reply_tokens_ += result.tokens.size();
    decoded_tokens_ += std::max<size_t>(result.tokens.size(), 1) - 1;  // the first comes with the prompt
    prompt_seconds_ += result.prompt_seconds;
    decode_seconds_ += result.decode_seconds;
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("prompt {} tokens, {} cached{}; reply {} tokens{}", prompt_tokens_, cached_tokens_,
                       speed(reply_tokens_ > 0 ? prompt_tokens_ - cached_tokens_ : 0, prompt_seconds_), reply_tokens_,
                       speed(decoded_tokens_, decode_seconds_));
  }

 private:
  static std::string speed(size_t tokens, double seconds) {
    return tokens > 0 && seconds > 0 ? fmt::format(", {:.1f} tokens/s", static_cast<double>(tokens) / seconds) : "";
  }

  size_t prompt_tokens_ = 0;
  size_t cached_tokens_ = 0;
  size_t reply_tokens_ = 0;
  size_t decoded_tokens_ = 0;
  double prompt_seconds_ = 0;
  double decode_seconds_ = 0;
};

}  // namespace

void count_tokens(const Visit& visit) {
  const host::Host::Lease lease = visit.lease(visit.offer(visit.fields()), host::Need::vocabulary);
  size_t tokens = 0;
  try {
    tokens = visit.dialect.read(visit.exchange.request().body, served_model(*lease->model))
                 .turns.front()
                 .request.prompt.tokens.size();
  } catch (const engine::ContextOverflow& overflow) {
    tokens = overflow.prompt_tokens;
  }
  visit.answer(fmt::format(R"({{"input_tokens":{}}})", tokens));
}

void generate(const Visit& visit) {
  const host::Offer offer = visit.offer(visit.fields());
  generate_with(visit, visit.lease(offer, host::Need::devices));
}

void generate_with(const Visit& visit, const host::Host::Lease& lease) {
  http::Exchange& exchange = visit.exchange;
  engine::Engine& engine = *lease->model->engine;
  const ServedModel model = served_model(*lease->model);
  Call call = visit.dialect.read(exchange.request().body, model);
  for (const chat::Turn& turn : call.turns) engine.check(turn.request);
  if (!call.warnings.empty()) exchange.add_header("Strata-Warning", fmt::format("{}", fmt::join(call.warnings, ". ")));
  Tally tally;
  const auto on_result = [&](const engine::Result& result) {
    tally.add(result);
    exchange.annotate(fmt::format("{}: {}", model.name, tally.text()));
    visit.options.on_result(result);
  };
  Relay relay(*call.writer, exchange, visit.options.keep_alive,
              {on_result, [&](const std::exception& failure) { visit.report(failure); }});
  // One after the other, so that all choices of a turn share its cached prompt.
  for (size_t index = 0; !relay.has_ended(); ++index) {
    chat::Turn& given = call.turns.at(index / call.choices_per_turn);
    const size_t choice = index % call.choices_per_turn;
    chat::Turn turn = choice + 1 == call.choices_per_turn ? std::move(given) : given;
    if (std::optional<uint64_t>& seed = turn.request.sampling.seed) *seed += choice;
    try {
      chat::ReplyStream reply(engine, std::move(turn));
      relay.send(reply);
    } catch (const engine::QueueFull& full) {
      if (!exchange.begun()) throw;
      relay.fail(full.what());
    }
  }
}

}  // namespace strata::serve
