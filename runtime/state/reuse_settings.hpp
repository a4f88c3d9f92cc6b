// How much of past conversations is kept, so that their tokens need not be computed again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "runtime/plan/request.hpp"
#include "runtime/text/token.hpp"

namespace strata::state {

struct ReuseSettings {
  uint32_t checkpoints = 6;              // --prompt-cache: per conversation
  uint32_t root_tokens = 0;              // --prompt-cache-root: the shortest system turn that gets a checkpoint
  uint32_t interval_tokens = 16384;      // --prompt-cache-every; 0 is never
  std::optional<Token> tail_role_token;  // --tail-role-token: a last turn of this role gets a checkpoint before it

  // --conversation-cache-mib: RAM for checkpoints and parked conversations together. By default a sixteenth of what is
  // free, up to 8 GiB.
  std::optional<uint64_t> cache_bytes;
  uint32_t parked_slots = 4;                   // --conversation-cache-slots
  uint32_t parked_min_tokens = 0;              // --conversation-cache-min-tokens
  uint64_t min_free_bytes = 2560 * plan::mib;  // --conversation-cache-min-free-mib: it grows only while more is free

  std::filesystem::path folder;  // --conversation-dir; empty is none
  uint64_t folder_cap_bytes = 32 * plan::gib;
};

}  // namespace strata::state
