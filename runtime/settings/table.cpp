// Every setting, once. The flags, the settings file, --help and docs/settings.md all come from here and from
// table_engine.cpp; after a change, run `build/bin/strata help settings > docs/settings.md`. A released name
// keeps its meaning for good.
#include "runtime/settings/table.hpp"

namespace strata::settings {
namespace {

using namespace table;

constexpr double largest_seed = 0x1p53;  // which JSON clients can still write exactly

// clang-format off
SettingGroup input_settings() {
  return {.title = "Input and output", .allowed_in_file = false, .settings = {
      {.name = "config", .field = &Settings::config, .type = path, .unit = "FILE",
       .help = "The settings file, in place of the usual one. /dev/null is none, or on Windows NUL.",
       .commands = with(finding(), {"devices", "config", "check-plugin"})},
      {.name = "prompt", .field = &Settings::prompt, .short_flag = 'p', .type = text, .unit = "TEXT",
       .help = "The text to answer, to tokenize or to score. bench makes its prompts of it, in place of random "
               "tokens.",
       .commands = {"run", "bench", "tokenize", "perplexity"}},
      {.name = "prompt-file", .field = &Settings::prompt_file, .type = path, .unit = "FILE",
       .help = "Take the prompt from a file of up to 64 MiB, or from standard input if it is -.",
       .commands = {"run", "bench", "tokenize", "perplexity"}},
      {.name = "image", .field = &Settings::image, .type = path, .unit = "FILE", .repeatable = true,
       .help = "A PNG, JPEG, WebP or GIF to show the model before the first message. With --raw or --tokens, each takes "
               "the place of one <|image_pad|>.",
       .commands = {"run", "logits"}},
      {.name = "raw", .field = &Settings::raw,
       .help = "Continue the prompt as it is, without the chat format. It may then spell control tokens.",
       .commands = {"run"}},
      {.name = "control", .field = &Settings::control,
       .help = "Read spellings such as <|im_end|> as control tokens, not as text.",
       .commands = {"tokenize"}},
      {.name = "tokens", .field = &Settings::tokens, .type = text, .unit = "IDS",
       .help = "Token ids, separated by commas or spaces.",
       .commands = {"logits"}},
      {.name = "tokens-file", .field = &Settings::tokens_file, .type = path, .unit = "FILE",
       .help = "Take the token ids from a file, or from standard input if it is -. A command line holds only "
               "about 18,000.",
       .commands = {"logits"}},
      {.name = "last", .field = &Settings::last,
       .type = integer, .unit = "positions", .minimum = 1, .maximum = most_tokens,
       .help = "Keep only the last positions.",
       .commands = {"logits"}},
      {.name = "out", .field = &Settings::out, .short_flag = 'o', .type = path, .unit = "FILE",
       .help = "The file to write. It appears whole or not at all.",
       .commands = {"logits", "convert"}},
      {.name = "window", .field = &Settings::window,
       .type = integer, .unit = "tokens", .minimum = 2, .maximum = most_tokens, .default_value = "512",
       .help = "The text is scored in pieces of this length, each on its own.",
       .commands = {"perplexity"}},
      {.name = "tensors", .field = &Settings::tensors,
       .help = "List every tensor, not each kind once.",
       .commands = {"inspect"}},
      {.name = "revision", .field = &Settings::revision, .type = text, .unit = "NAME", .default_value = "main",
       .help = "The branch, tag or commit of the repository.",
       .commands = {"pull"}},
      {.name = "json", .field = &Settings::json,
       .help = "Print JSON.",
       .commands = {"plan", "bench"}},
      {.name = "model", .field = &Settings::model, .type = path, .unit = "MODEL", .may_be_name = true,
       .help = "The model for the agent. Without it, the running server's, default-model, or the only one here.",
       .commands = {"launch"}},
      {.name = "print", .field = &Settings::print,
       .help = "Show the client's settings, and start nothing.",
       .commands = {"launch"}},
  }};
}

SettingGroup plugin_check_settings() {
  return {.title = "Checking a plugin", .allowed_in_file = false, .settings = {
      {.name = "cases", .field = &Settings::cases, .type = text, .unit = "TEXT",
       .help = "Run the cases whose names contain this. Commas separate alternatives, and spaces parts that must all "
               "occur.",
       .commands = {"check-plugin"}},
      {.name = "bench", .field = &Settings::bench,
       .help = "Also time each op at the shapes of Qwen3.8-Flash-Next.",
       .commands = {"check-plugin"}},
      {.name = "device-index", .field = &Settings::device_index,
       .type = integer, .unit = "index", .maximum = 1023, .default_value = "0",
       .help = "Which of the plugin's devices to check.",
       .commands = {"check-plugin"}},
  }};
}

SettingGroup bench_settings() {
  return {.title = "Measuring", .allowed_in_file = false, .settings = {
      {.name = "prompt-tokens", .field = &Settings::prompt_tokens,
       .type = integer, .unit = "tokens", .minimum = 1, .maximum = most_tokens,
       .words = {"auto"}, .is_list = true, .default_value = "auto",
       .help = "The lengths of the prompts to measure. auto is 1,024, or half of a small context.",
       .commands = {"bench"}},
      {.name = "reply-tokens", .field = &Settings::reply_tokens,
       .type = integer, .unit = "tokens", .minimum = 4, .maximum = most_tokens,
       .words = {"auto"}, .default_value = "auto",
       .help = "The length of the reply to each. auto is 256, or a quarter of a small context.",
       .commands = {"bench"}},
      {.name = "runs", .field = &Settings::runs,
       .type = integer, .unit = "runs", .minimum = 1, .maximum = 1000, .default_value = "3",
       .help = "Each speed is the median of this many runs.",
       .commands = {"bench"}},
  }};
}

SettingGroup model_settings() {
  return {.title = "Models", .settings = {
      {.name = "default-model", .field = &Settings::default_model,
       .type = path, .unit = "MODEL", .may_be_name = true, .finds_models = true,
       .help = "The model of a command line that names none.",
       .commands = planning()},
      {.name = "models-dir", .field = &Settings::models_dir, .type = path, .unit = "FOLDER", .finds_models = true,
       .help = "Where downloads go, and names are looked up. Without it, strata/models under $XDG_CACHE_HOME or "
               "~/.cache.",
       .commands = finding()},
      {.name = "download-retries", .field = &Settings::download_retries,
       .type = integer, .unit = "attempts", .maximum = 1000, .finds_models = true,
       .default_value = "6",
       .help = "How often in a row a download is tried again without getting any further.",
       .commands = with(generating(), {"pull"})},
  }};
}

SettingGroup reply_settings() {
  return {.title = "Replies", .settings = {
      {.name = "system", .field = &Settings::system, .type = text, .unit = "TEXT",
       .help = "A system message before the prompt.",
       .commands = {"run"}},
      {.name = "chat-template", .field = &Settings::chat_template, .type = path, .unit = "FILE",
       .help = "A Jinja template, in place of the one in the model's file.",
       .commands = generating()},
      {.name = "effort",
       .field = {&Settings::effort, {chat::Effort::standard, chat::Effort::off, chat::Effort::low, chat::Effort::medium, chat::Effort::high}},
       .type = choice, .words = {"auto", "off", "low", "medium", "high"}, .default_value = "auto",
       .help = "How much a model that can think does so before it answers. auto leaves it to the template.",
       .commands = generating()},
      {.name = "thinking-budget", .field = &Settings::thinking_budget,
       .type = integer, .unit = "tokens", .maximum = most_tokens, .words = {"none"},
       .default_value = "none",
       .help = "After this much reasoning, the model is made to answer.",
       .commands = generating()},
      {.name = "max-tokens", .field = &Settings::max_tokens,
       .short_flag = 'n', .type = integer, .unit = "tokens", .minimum = 1, .maximum = most_tokens,
       .help = "The longest reply. Without it, a reply may fill the context.",
       .commands = generating()},
      {.name = "stop", .field = &Settings::stop, .type = text, .unit = "TEXT", .repeatable = true,
       .help = "End the reply before this text.",
       .commands = generating()},
      {.name = "ignore-eos", .field = &Settings::ignore_eos, .default_value = "false",
       .help = "Carry on past the model's end of reply, for measuring speed.",
       .commands = generating()},
      {.name = "stats", .field = &Settings::stats, .default_value = "false",
       .help = "After each reply, print its speeds and the hit rates of the expert tiers on standard error.",
       .commands = with(generating(), {"perplexity"})},
  }};
}

SettingGroup sampling_settings() {
  return {.title = "Sampling", .settings = {
      {.name = "temperature", .field = &Settings::temperature,
       .type = number, .maximum = 100, .words = {"auto"}, .default_value = "auto",
       .help = "0 always takes the likeliest token. auto is the model's value.",
       .commands = generating()},
      {.name = "top-k", .field = &Settings::top_k,
       .type = integer, .unit = "tokens", .maximum = most_tokens, .words = {"auto"},
       .default_value = "auto",
       .help = "Choose among this many of the likeliest tokens; 0 is all. auto is the model's value.",
       .commands = generating()},
      {.name = "top-p", .field = &Settings::top_p,
       .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "Choose among the likeliest tokens that add up to this probability. auto is the model's value.",
       .commands = generating()},
      {.name = "min-p", .field = &Settings::min_p,
       .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "Drop tokens less likely than this share of the likeliest. auto is the model's value.",
       .commands = generating()},
      {.name = "repetition-penalty", .field = &Settings::repetition_penalty,
       .type = number, .minimum = 0.01, .maximum = 100, .words = {"auto"},
       .default_value = "auto",
       .help = "Values above 1 make recent tokens less likely. auto is the model file's value, or else 1.",
       .commands = generating()},
      {.name = "repetition-window", .field = &Settings::repetition_window,
       .type = integer, .unit = "tokens", .maximum = most_tokens, .words = {"auto"},
       .default_value = "auto",
       .help = "How many tokens count as recent. auto is the model file's value, or else 64.",
       .commands = generating()},
      {.name = "presence-penalty", .field = &Settings::presence_penalty,
       .type = number, .minimum = -2, .maximum = 2, .default_value = "0",
       .help = "Taken from the logit of every token that the reply already has.",
       .commands = generating()},
      {.name = "frequency-penalty", .field = &Settings::frequency_penalty,
       .type = number, .minimum = -2, .maximum = 2, .default_value = "0",
       .help = "Taken from a token's logit for each time that the reply has it.",
       .commands = generating()},
      {.name = "seed", .field = &Settings::seed,
       .type = integer, .maximum = largest_seed, .words = {"random"}, .default_value = "random",
       .help = "The same seed draws the same random numbers.",
       .commands = generating()},
  }};
}

SettingGroup server_settings() {
  return {.title = "Server", .settings = {
      {.name = "host", .field = &Settings::host, .type = text, .unit = "ADDRESS", .default_value = "127.0.0.1",
       .help = "The IP address to listen on; 0.0.0.0 is all. Any but loopback needs a key, or --allow-no-key.",
       .commands = {"serve"}},
      {.name = "port", .field = &Settings::port, .type = integer, .maximum = 65535, .default_value = "8080",
       .help = "The port to listen on. 0 takes any free one.",
       .commands = {"serve"}},
      {.name = "api-key", .field = &Settings::api_key,
       .type = text, .unit = "KEY", .is_secret = true, .displaces = {"api-key-file"},
       .help = "The key that clients must send. Other users of the machine can see a command line, so prefer a file.",
       .commands = {"serve"}},
      {.name = "api-key-file", .field = &Settings::api_key_file, .type = path, .unit = "FILE", .displaces = {"api-key"},
       .help = "Take the key from a file.",
       .commands = {"serve"}},
      {.name = "allow-no-key", .field = &Settings::allow_no_key, .default_value = "false",
       .help = "Listen beyond loopback without a key.",
       .commands = {"serve"}},
      {.name = "allow-host", .field = &Settings::allow_host, .type = text, .unit = "NAME", .repeatable = true,
       .help = "A further name by which clients may call the server, such as host.docker.internal.",
       .commands = {"serve"}},
      {.name = "allow-origin", .field = &Settings::allow_origin, .type = text, .unit = "ORIGIN", .repeatable = true,
       .help = "A site whose pages may use the server from a browser, such as https://chat.example.com.",
       .commands = {"serve"}},
      {.name = "model-name", .field = &Settings::model_name, .type = text, .unit = "NAME",
       .help = "What replies and /v1/models call the model. Without it, the file's name.",
       .commands = {"serve"}},
      {.name = "parallel", .field = &Settings::parallel,
       .type = integer, .unit = "requests", .minimum = 1, .maximum = 16, .default_value = "4",
       .help = "Requests that run at once, and share each pass over the weights.",
       .commands = {"serve", "plan"}},
      {.name = "reply-share", .field = &Settings::reply_share,
       .type = number, .minimum = 0.01, .maximum = 0.99, .default_value = "0.25",
       .help = "The share of the time that running replies keep during another request's prefill.",
       .commands = {"serve"}},
      {.name = "max-queue", .field = &Settings::max_queue,
       .type = integer, .unit = "requests", .maximum = 4096, .default_value = "64",
       .help = "Requests that may wait for their turn. Further ones get status 429.",
       .commands = {"serve"}},
      {.name = "max-connections", .field = &Settings::max_connections,
       .type = integer, .unit = "connections", .minimum = 1, .maximum = 4096,
       .default_value = "256",
       .help = "Connections that may be open at once. Further ones get status 503.",
       .commands = {"serve"}},
      {.name = "idle-seconds", .field = &Settings::idle_seconds,
       .type = number, .unit = "seconds", .minimum = 0.1, .maximum = 86400,
       .default_value = "60",
       .help = "How long a client may take to send a whole request, or to accept more of a reply.",
       .commands = {"serve"}},
      {.name = "keep-alive-seconds", .field = &Settings::keep_alive_seconds,
       .type = number, .unit = "seconds", .minimum = 0.001, .maximum = 3600,
       .default_value = "5",
       .help = "The longest silence in a stream that is queued or in prefill.",
       .commands = {"serve"}},
      {.name = "stall-seconds", .field = &Settings::stall_seconds,
       .type = number, .unit = "seconds", .minimum = 1, .maximum = 1e6,
       .default_value = "3600",
       .help = "If the engine makes no progress for this long, the server exits with status 1. /health fails after "
               "half of it, or 15 seconds if that is less.",
       .commands = {"serve"}},
      {.name = "log-requests", .field = &Settings::log_requests, .default_value = "true",
       .help = "Print a line for each request, with its route, status, counts and speeds, and none of its text.",
       .commands = {"serve"}},
      {.name = "open-page", .field = &Settings::open_page, .default_value = "false",
       .help = "Open the web page in the browser once the server is ready.",
       .commands = {"serve"}},
      {.name = "allow-pull", .field = &Settings::allow_pull, .default_value = "false",
       .help = "Let the web page download the sizes that `strata models` lists, if no MODEL is given.",
       .commands = {"serve"}},
  }};
}

SettingGroup sharing_settings() {
  return {.title = "Sharing the PC", .settings = {
      {.name = "vram-elastic", .field = &Settings::vram_elastic, .default_value = "true",
       .help = "Shrink the expert cache when another program eats into the reserve, and grow it again later.",
       .commands = generating()},
      {.name = "vram-regrow-seconds", .field = &Settings::vram_regrow_seconds,
       .type = number, .unit = "seconds", .minimum = 0.1, .maximum = 86400, .default_value = "30",
       .help = "How long memory must have been free for that. It doubles whenever it proves too short.",
       .commands = generating()},
      {.name = "idle-unload", .field = &Settings::idle_unload,
       .type = number, .unit = "seconds", .maximum = 1e7, .words = {"never"}, .default_value = "never",
       .help = "Free the device after so long without a request. Experts and conversations stay in RAM.",
       .commands = {"serve"}},
      {.name = "idle-close", .field = &Settings::idle_close,
       .type = number, .unit = "seconds", .maximum = 1e7, .words = {"never"}, .default_value = "never",
       .help = "Free RAM too after so long. Only --conversation-dir then keeps conversations.",
       .commands = {"serve"}},
  }};
}
// clang-format on

}  // namespace

const std::vector<SettingGroup>& setting_groups() {
  static const std::vector<SettingGroup> groups{
      input_settings(),       model_settings(),    reply_settings(),        image_settings(),
      rope_settings(),        sampling_settings(), device_settings(),       device_memory_settings(),
      host_memory_settings(), draft_settings(),    prefix_cache_settings(), server_settings(),
      sharing_settings(),     forecast_settings(), bench_settings(),        plugin_check_settings()};
  return groups;
}

}  // namespace strata::settings
