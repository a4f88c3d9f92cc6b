// Every setting, once. The flags, the settings file, --help and docs/settings.md all come from here; after a change,
// run `build/bin/strata help settings > docs/settings.md`. A released name keeps its meaning for good.
#include "runtime/cli/setting.hpp"

namespace strata::cli {
namespace {

using enum SettingType;

constexpr double most_tokens = 1 << 24;
constexpr double most_mib = 1 << 24;
constexpr double largest_seed = 0x1p53;  // which JSON clients can still write exactly

// The commands that load a model, and those of them that generate text.
Names loading() { return {"run", "serve", "logits"}; }
Names generating() { return {"run", "serve"}; }

// clang-format off
SettingGroup input_settings() {
  return {.title = "Input and output", .allowed_in_file = false, .settings = {
      {.name = "config", .type = path, .unit = "FILE",
       .help = "A TOML file of settings. Flags win over it.",
       .commands = {"run", "serve", "logits", "devices"}},
      {.name = "prompt", .short_flag = 'p', .type = text, .unit = "TEXT",
       .help = "The text to answer or to tokenize.",
       .commands = {"run", "tokenize"}},
      {.name = "prompt-file", .type = path, .unit = "FILE",
       .help = "Take the prompt from a file of up to 64 MiB, or from standard input if it is -.",
       .commands = {"run", "tokenize"}},
      {.name = "raw",
       .help = "Continue the prompt as it is, without the chat format. It may then spell control tokens.",
       .commands = {"run"}},
      {.name = "control",
       .help = "Read spellings such as <|im_end|> as control tokens, not as text.",
       .commands = {"tokenize"}},
      {.name = "tokens", .type = text, .unit = "IDS",
       .help = "Token ids, separated by commas or spaces.",
       .commands = {"logits"}},
      {.name = "tokens-file", .type = path, .unit = "FILE",
       .help = "Take the token ids from a file, or from standard input if it is -. A command line holds only "
               "about 18,000.",
       .commands = {"logits"}},
      {.name = "last", .type = integer, .unit = "positions", .minimum = 1, .maximum = most_tokens,
       .help = "Keep only the last positions.",
       .commands = {"logits"}},
      {.name = "out", .short_flag = 'o', .type = path, .unit = "FILE",
       .help = "The file to write. It appears whole or not at all.",
       .commands = {"logits", "convert"}},
  }};
}

SettingGroup reply_settings() {
  return {.title = "Replies", .settings = {
      {.name = "system", .type = text, .unit = "TEXT",
       .help = "A system message before the prompt.",
       .commands = {"run"}},
      {.name = "max-tokens", .short_flag = 'n', .type = integer, .unit = "tokens", .minimum = 1, .maximum = most_tokens,
       .help = "The longest reply. Without it, a reply may fill the context.",
       .commands = generating()},
      {.name = "stop", .type = text, .unit = "TEXT", .repeatable = true,
       .help = "End the reply before this text.",
       .commands = generating()},
      {.name = "ignore-eos", .default_value = "false",
       .help = "Carry on past the model's end of reply, for measuring speed.",
       .commands = generating()},
      {.name = "stats", .default_value = "false",
       .help = "After each reply, print its speeds and the hit rates of the expert tiers on standard error.",
       .commands = generating()},
  }};
}

SettingGroup sampling_settings() {
  return {.title = "Sampling", .settings = {
      {.name = "temperature", .type = number, .maximum = 100, .words = {"auto"}, .default_value = "auto",
       .help = "0 always takes the likeliest token. auto is the model file's value, or else 1.",
       .commands = generating()},
      {.name = "top-k", .type = integer, .unit = "tokens", .maximum = most_tokens, .words = {"auto"},
       .default_value = "auto",
       .help = "Choose among this many of the likeliest tokens; 0 is all. auto is the model file's value, or else 0.",
       .commands = generating()},
      {.name = "top-p", .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "Choose among the likeliest tokens that add up to this probability. auto is the model file's value, "
               "or else 1.",
       .commands = generating()},
      {.name = "min-p", .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "Drop tokens less likely than this share of the likeliest. auto is the model file's value, or else 0.",
       .commands = generating()},
      {.name = "repetition-penalty", .type = number, .minimum = 0.01, .maximum = 100, .words = {"auto"},
       .default_value = "auto",
       .help = "Values above 1 make recent tokens less likely. auto is the model file's value, or else 1.",
       .commands = generating()},
      {.name = "repetition-window", .type = integer, .unit = "tokens", .maximum = most_tokens, .words = {"auto"},
       .default_value = "auto",
       .help = "How many tokens count as recent. auto is the model file's value, or else 64.",
       .commands = generating()},
      {.name = "presence-penalty", .type = number, .minimum = -2, .maximum = 2, .default_value = "0",
       .help = "Taken from the logit of every token that the reply already has.",
       .commands = generating()},
      {.name = "frequency-penalty", .type = number, .minimum = -2, .maximum = 2, .default_value = "0",
       .help = "Taken from a token's logit for each time that the reply has it.",
       .commands = generating()},
      {.name = "seed", .type = integer, .maximum = largest_seed, .words = {"random"}, .default_value = "random",
       .help = "The same seed draws the same random numbers.",
       .commands = generating()},
  }};
}

SettingGroup device_settings() {
  return {.title = "Devices", .settings = {
      {.name = "backend", .type = text, .unit = "NAME", .default_value = "auto",
       .help = "cuda, hip, cpu or another plugin's name. auto takes the best device that works; a named backend "
               "never becomes another.",
       .commands = {"run", "serve", "logits", "devices"}},
      {.name = "plugin-dir", .type = path, .unit = "FOLDER", .repeatable = true,
       .help = "Look for plugins here before those installed with the program.",
       .commands = {"run", "serve", "logits", "devices"}},
      {.name = "pool-workers", .type = integer, .unit = "threads", .minimum = 1, .maximum = 256, .words = {"auto"},
       .default_value = "auto",
       .help = "Threads that compute on the CPU. auto follows the physical cores that the process may use.",
       .commands = loading()},
      {.name = "cpu-isa", .type = choice, .words = {"auto", "portable", "avx2", "avx512"}, .default_value = "auto",
       .help = "The instruction set of the CPU kernels. auto is the best that the processor has.",
       .commands = loading()},
      {.name = "pcie-frac", .type = number, .maximum = 1, .words = {"auto"}, .default_value = "auto",
       .help = "The share of missed experts that are copied to the GPU; the CPU computes the others. auto follows "
               "the speeds measured on this machine.",
       .commands = loading()},
      {.name = "handoff", .type = choice, .words = {"auto", "mailbox", "segmented"}, .default_value = "auto",
       .help = "How the GPU hands missed experts to the host: through shared memory while it runs, or between "
               "launches. auto is the mailbox where that passes its self-test.",
       .commands = loading()},
      {.name = "precision", .type = choice, .words = {"fast", "f32"}, .default_value = "fast",
       .help = "fast rounds activations to 8 bits. f32 keeps them and K/V in F32, for checking; it is slow.",
       .commands = loading()},
  }};
}

SettingGroup memory_settings() {
  return {.title = "Memory", .settings = {
      {.name = "max-context", .type = integer, .unit = "tokens", .minimum = 2, .maximum = most_tokens,
       .words = {"auto"}, .default_value = "auto",
       .help = "The most tokens that a prompt and its reply can have together. auto is the model's own limit, up to "
               "32,768.",
       .commands = loading()},
      {.name = "device-memory-mib", .type = integer, .unit = "MiB", .minimum = 1, .maximum = most_mib,
       .words = {"auto"}, .default_value = "auto",
       .help = "Everything that the process may take on the device, the driver's overhead included. auto follows "
               "what is free.",
       .commands = loading()},
      {.name = "kv", .type = choice, .words = {"fp16", "int8"}, .default_value = "int8",
       .help = "How attention's keys and values are stored.",
       .commands = loading()},
      {.name = "prefill", .type = integer, .unit = "tokens", .minimum = 1, .maximum = 65536, .words = {"auto"},
       .default_value = "auto",
       .help = "Tokens in each chunk of a prompt. Larger chunks are faster and borrow more of the expert cache. auto "
               "is the largest that fits.",
       .commands = loading()},
      {.name = "expert-cache", .type = integer, .unit = "experts", .maximum = 1 << 24, .words = {"auto"},
       .default_value = "auto",
       .help = "Slots for experts on the device. auto gives them all the memory that is left.",
       .commands = loading()},
  }};
}

SettingGroup server_settings() {
  return {.title = "Server", .settings = {
      {.name = "port", .type = integer, .maximum = 65535, .default_value = "8080",
       .help = "The port on 127.0.0.1. 0 takes any free one.",
       .commands = {"serve"}},
      {.name = "max-queue", .type = integer, .unit = "requests", .maximum = 4096, .default_value = "64",
       .help = "Requests that may wait for their turn. Further ones get status 429.",
       .commands = {"serve"}},
      {.name = "max-connections", .type = integer, .unit = "connections", .minimum = 1, .maximum = 4096,
       .default_value = "256",
       .help = "Connections that may be open at once. Further ones get status 503.",
       .commands = {"serve"}},
      {.name = "idle-seconds", .type = number, .unit = "seconds", .minimum = 0.1, .maximum = 86400,
       .default_value = "60",
       .help = "How long a client may take to send a whole request, or to accept more of a reply.",
       .commands = {"serve"}},
      {.name = "keep-alive-seconds", .type = number, .unit = "seconds", .minimum = 0.001, .maximum = 3600,
       .default_value = "5",
       .help = "The longest silence in a stream that is queued or reading its prompt.",
       .commands = {"serve"}},
  }};
}
// clang-format on

}  // namespace

const std::vector<SettingGroup>& setting_groups() {
  static const std::vector<SettingGroup> groups{input_settings(),  reply_settings(),  sampling_settings(),
                                                device_settings(), memory_settings(), server_settings()};
  return groups;
}

}  // namespace strata::cli
