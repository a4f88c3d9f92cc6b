// The meaning of the weight formats.
#pragma once

#include <strata/types.h>

#include <span>

namespace strata::reference {

// Decodes out.size() weights, a whole number of blocks, bit for bit as GGUF defines them. `blocks` needs no
// alignment. Throws sdk::Error if `type` is not a weight format, or the last block is not whole.
void decode_row(strata_type type, const void* blocks, std::span<float> out);

}  // namespace strata::reference
