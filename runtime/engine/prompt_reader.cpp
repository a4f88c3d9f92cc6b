#include "runtime/engine/prompt_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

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

std::optional<state::ConversationFolder> open_folder(const Blueprint& blueprint, const Runner& runner,
                                                     const Observer& observer) {
  const Options& options = blueprint.options;
  if (options.reuse.folder.empty()) return std::nullopt;
  std::string identity =
      fmt::format("format {}, model {:x}, state {}, page {}, kv {}, precision {}", state_format,
                  fingerprint(blueprint.file), blueprint.layout.state_bytes, blueprint.layout.page_bytes,
                  static_cast<int>(options.kv), static_cast<int>(options.precision));
  for (const auto& stage : runner.stages()) identity += fmt::format(", {} layers", stage->layers().count);
  if (blueprint.draft_file) {
    identity +=
        fmt::format(", head {:x} {}", fingerprint(*blueprint.draft_file), static_cast<int>(options.drafts.norm));
  }
  return state::ConversationFolder(options.reuse.folder, options.reuse.folder_cap_bytes, identity,
                                   [notice = observer.notice](const std::string& message) {
                                     if (notice) notice(message);
                                   });
}

}  // namespace

PromptReader::PromptReader(const Blueprint& blueprint, const text::Tokenizer& tokenizer, Runner& runner,
                           const Observer& observer)
    : settings_(blueprint.options.reuse),
      runner_(runner),
      mark_finder_(tokenizer, settings_),
      cache_(runner.last_stage().device(), runner.state_copier(), blueprint.slot_count, settings_,
             blueprint.conversation_cache_bytes(runner.stages().front()->tiers().plan().host_available_bytes),
             open_folder(blueprint, runner, observer)),
      marks_(blueprint.slot_count, {0}) {}

uint32_t PromptReader::resume(state::Slot slot, std::span<const Token> context, size_t prompt_tokens) {
  const uint32_t cells = cache_.resume(slot, runner_.tokens(slot), context);
  runner_.assume(slot, context.first(cells));
  marks_[slot] = mark_finder_.find(context.first(prompt_tokens));
  cache_.mark_reply_start(slot, marks_[slot].back());
  return cells;
}

void PromptReader::read_piece(state::Slot slot, std::span<const Token> context, uint32_t most_rows,
                              const Scoring& scoring) {
  const std::vector<uint32_t>& marks = marks_[slot];
  const auto mark = std::upper_bound(marks.begin(), marks.end(), runner_.tokens(slot).size());
  const size_t stop = mark != marks.end() && settings_.checkpoints > 0 ? *mark : context.size();
  runner_.read_piece(slot, context.first(stop), most_rows, scoring);

  const std::span<const Token> live = runner_.tokens(slot);
  const uint32_t interval = settings_.interval_tokens;
  const bool is_due = interval != 0 && live.size() - cache_.last_checkpoint(slot) >= interval;
  if (live.size() < context.size() && (live.size() == stop || is_due)) cache_.checkpoint(slot, live);
}

void PromptReader::begin_reply(state::Slot slot) {
  if (runner_.tokens(slot).size() == marks_[slot].back()) cache_.checkpoint(slot, runner_.tokens(slot));
}

void PromptReader::forget(state::Slot slot) noexcept {
  cache_.forget(slot);
  runner_.clear(slot);
}

void PromptReader::save_all() {
  for (state::Slot slot = 0; cache_.save_parked() && slot < marks_.size(); ++slot) park(slot);
}

}  // namespace strata::engine
