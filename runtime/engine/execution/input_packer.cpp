#include "runtime/engine/execution/input_packer.hpp"

#include <algorithm>
#include <strata/reference/weights.hpp>

#include "runtime/model/lowering/ngram.hpp"

namespace strata::engine {
namespace {

RowTable as_row_table(const model::Matrix& table) { return {table.file_offset, table.rows, table.row_bytes()}; }

std::byte* pack_embeddings(const model::Model& model, const Feed& feed, std::byte* to) {
  for (const Token token : feed.tokens.last(feed.rows))
    to = std::ranges::copy(model.embedding.slice(token, 1).bytes(), to).out;
  return to;
}

std::byte* pack_embeddings_and_images(const model::Model& model, const Feed& feed, std::byte* to) {
  const size_t width = model.config.width;
  auto medium = feed.media.begin();
  for (uint32_t index = feed.first_position(); index < feed.length(); ++index, to += width * sizeof(float)) {
    const std::span row(reinterpret_cast<float*>(to), width);
    while (medium != feed.media.end() && medium->end_index() <= index) ++medium;
    if (medium != feed.media.end() && medium->first_index <= index) {
      std::copy_n(&(*medium->rows)[(index - medium->first_index) * width], width, row.begin());
      continue;
    }
    reference::decode_row(model.embedding.type, model.embedding.slice(feed.tokens[index], 1).data, row);
    for (float& value : row) value *= model.config.embedding_scale;
  }
  return to;
}

void pack_positions(const model::Config& config, std::span<const Feed> feeds, Position* rows, Position* blocks) {
  static_assert(sizeof(Position) == model::InputLayout::position_bytes);
  const uint32_t block_tokens = std::max(config.indexer.block_tokens, 1U);
  for (const Feed& feed : feeds) {
    const uint32_t skipped = feed.first_position() % block_tokens;
    const std::vector<Position> positions = positions_of(feed.media, feed.first_position() - skipped, feed.length());
    for (size_t i = skipped; i < positions.size(); ++i) {
      *rows++ = positions[i];
      *blocks++ = positions[i - i % block_tokens];
    }
  }
}

}  // namespace

bool have_images(std::span<const Feed> feeds) {
  return std::ranges::any_of(
      feeds, [](const Feed& feed) { return !feed.media.empty() && feed.media.front().first_index < feed.length(); });
}

model::InputLayout layout_for(const model::Model& model, std::span<const Feed> feeds) {
  return {model, total_rows(feeds), static_cast<uint32_t>(feeds.size()), have_images(feeds)};
}

uint32_t total_rows(std::span<const Feed> feeds) {
  uint32_t rows = 0;
  for (const Feed& feed : feeds) rows += feed.rows;
  return rows;
}

size_t InputPacker::host_bytes(const model::Model& model, RowIo io) {
  return model.config.ngram ? RowReader::host_bytes(as_row_table(model.ngram_table), io) : 0;
}

InputPacker::InputPacker(const gguf::ModelFile& file, const model::Model& model, RowIo io) : model_(model) {
  if (model.config.ngram)
    ngram_reader_.emplace(file.path(model.ngram_table.shard), as_row_table(model.ngram_table), io);
}

void InputPacker::pack(std::span<const Feed> feeds, std::byte* block) {
  const model::InputLayout layout = layout_for(model_, feeds);
  const bool has_images = have_images(feeds);
  std::byte* entering = block + layout.entering_offset;
  for (const Feed& feed : feeds.first(model_.is_first() ? feeds.size() : 0))
    entering =
        has_images ? pack_embeddings_and_images(model_, feed, entering) : pack_embeddings(model_, feed, entering);
  if (has_images) {
    pack_positions(model_.config, feeds, reinterpret_cast<Position*>(block + layout.positions_offset),
                   reinterpret_cast<Position*>(block + layout.block_positions_offset));
  }

  const auto& ngram = model_.config.ngram;
  if (!ngram || !ngram_reader_) return;
  ngram_rows_.resize(size_t{total_rows(feeds)} * ngram->heads());
  std::span<uint64_t> unfilled = ngram_rows_;
  for (const Feed& feed : feeds) {
    for (uint32_t position = feed.first_position(); position < feed.length(); ++position) {
      model::ngram_rows(*ngram, feed.tokens.first(position + 1), unfilled.first(ngram->heads()));
      unfilled = unfilled.subspan(ngram->heads());
    }
  }
  ngram_reader_->read(ngram_rows_, {block + layout.ngrams_offset, ngram_rows_.size() * model_.ngram_table.row_bytes()});
}

void InputPacker::read_ahead(std::span<const Token> tokens) {
  const auto& ngram = model_.config.ngram;
  if (!ngram || !ngram_reader_) return;
  ngram_rows_.resize(ngram->heads());
  model::ngram_rows(*ngram, tokens, ngram_rows_);
  ngram_reader_->read_ahead(ngram_rows_);
}

}  // namespace strata::engine
