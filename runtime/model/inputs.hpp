// All that the host gives one launch, packed so that one copy uploads it. Table rows keep their file's format.
#pragma once

#include <strata/program.h>

#include <cstddef>
#include <strata/formats.hpp>

#include "runtime/model/model.hpp"

namespace strata::model {

// strata_sequence [sequences] at offset 0, then each row's embedding, then each row's n-gram rows.
struct InputLayout {
  InputLayout(const Model& model, uint32_t rows, uint32_t sequences)
      : embeddings_offset(sdk::round_up(sequences * sizeof(strata_sequence), 256)),
        ngrams_offset(embeddings_offset + sdk::round_up(rows * model.embedding.row_bytes(), 256)),
        total_bytes(ngrams_offset + sdk::round_up(rows * ngram_bytes_per_row(model), 256)) {}

  static size_t ngram_bytes_per_row(const Model& model) {
    return model.config.ngram ? model.config.ngram->heads() * model.ngram_table.row_bytes() : 0;
  }

  size_t embeddings_offset;
  size_t ngrams_offset;
  size_t total_bytes;
};

}  // namespace strata::model
