#include "runtime/engine/prompt_reader.hpp"

#include <fmt/core.h>

#include "runtime/state/checksum.hpp"

namespace strata::engine {
namespace {

// Raise it whenever a state's or a page's bytes change their meaning.
constexpr int state_format = 1;

// Every key, and the start of every tensor: fine-tunes of one model have the same header.
uint64_t fingerprint(const gguf::ModelFile& file) {
  constexpr size_t sample_bytes = 1024;
  state::Checksum sum;
  for (const auto& [key, value] : file.metadata().entries()) {
    sum.add(std::as_bytes(std::span(key)));
    sum.add(std::as_bytes(std::span(value.encoded)));
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    sum.add(tensor.bytes.first(std::min(tensor.bytes.size(), sample_bytes)));
  }
  return sum.value();
}

std::optional<state::ConversationFolder> open_folder(const Blueprint& blueprint, const Observer& observer) {
  const Options& options = blueprint.options;
  if (options.reuse.folder.empty()) return std::nullopt;
  std::string identity =
      fmt::format("format {}, model {:x}, state {}, page {}, kv {}, precision {}", state_format,
                  fingerprint(blueprint.file), blueprint.layout.state_bytes, blueprint.layout.page_bytes,
                  static_cast<int>(options.kv), static_cast<int>(options.precision));
  if (blueprint.draft_file) {
    identity +=
        fmt::format(", head {:x} {}", fingerprint(*blueprint.draft_file), static_cast<int>(options.drafts.norm));
  }
  return state::ConversationFolder(options.reuse.folder, options.reuse.folder_cap_bytes, identity,
                                   [notice = observer.notice](const std::string& message) {
                                     if (notice) notice(message);
                                   });
}

state::ConversationCache::Home cache_home(const Blueprint& blueprint, Stage& stage, state::Slot slot) {
  return {stage.device(), stage.queue(), stage.sequences(), slot, blueprint.layout};
}

}  // namespace

PromptReader::PromptReader(const Blueprint& blueprint, const text::Tokenizer& tokenizer, Runner& runner,
                           state::Slot slot, const Observer& observer)
    : settings_(blueprint.options.reuse),
      runner_(runner),
      slot_(slot),
      marks_(tokenizer, settings_),
      cache_(cache_home(blueprint, runner.last_stage(), slot), settings_,
             blueprint.conversation_cache_bytes(runner.last_stage().tiers().plan().host_available_bytes),
             open_folder(blueprint, observer)) {}

uint32_t PromptReader::resume(std::span<const Token> prompt) {
  const uint32_t cells = cache_.resume(live(), prompt);
  runner_.assume(slot_, prompt.first(cells));
  return cells;
}

bool PromptReader::read(std::span<const Token> prompt, const std::function<bool()>& carry_on) {
  std::vector<uint32_t> marks = marks_.find(prompt);
  reply_start_ = marks.back();
  cache_.mark_reply_start(reply_start_);
  if (settings_.checkpoints == 0) marks.clear();
  marks.push_back(static_cast<uint32_t>(prompt.size()));

  bool goes_on = true;
  for (const uint32_t mark : marks) {
    const auto after_piece = [&] {
      const size_t cells = live().size();
      const bool is_due =
          settings_.interval_tokens != 0 && cells - cache_.last_checkpoint() >= settings_.interval_tokens;
      if (cells < prompt.size() && (cells == mark || is_due)) cache_.checkpoint(live());
      goes_on = carry_on();
      return goes_on;
    };
    const size_t first = live().size();
    if (goes_on && mark > first) runner_.read(slot_, prompt.subspan(first, mark - first), {.carry_on = after_piece});
  }
  return goes_on;
}

void PromptReader::begin_reply() {
  if (live().size() == reply_start_) cache_.checkpoint(live());
}

void PromptReader::forget() {
  runner_.clear(slot_);
  cache_.forget_live();
}

void PromptReader::save_all() {
  cache_.save_all(live());
  runner_.clear(slot_);
}

}  // namespace strata::engine
