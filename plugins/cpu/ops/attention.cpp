// The block indexer and attention.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <strata/reference/cache.hpp>

#include "plugins/cpu/ops/ops.hpp"

namespace strata::cpu {
namespace {

constexpr size_t scoring_rows = 48;     // that share each pass over the block keys
constexpr size_t scoring_stripe = 128;  // blocks
// With few rows there are fewer heads than threads, so a row's cells are split as well. The split depends on the
// row alone, so that the result does not depend on the number of threads.
constexpr size_t most_split_rows = 16;
constexpr size_t most_splits = 16;
constexpr size_t fewest_split_cells = 128;

// All cells of one head, from the first on.
CellList list_cells(const strata_cache_plane& plane, const strata_sequence& sequence, size_t page_cells, size_t head) {
  const size_t code_bytes = sdk::cache_code_bytes(plane.type, plane.head_width);
  const size_t scale_bytes = sdk::cache_scale_bytes(plane.type, plane.head_width);
  return {.type = plane.type,
          .width = plane.head_width,
          .pages = sequence.pages,
          .page_shift = static_cast<size_t>(std::countr_zero(page_cells)),
          .codes_offset_bytes = plane.offset_bytes + head * page_cells * code_bytes,
          .code_bytes = code_bytes,
          .scales_offset_bytes = plane.offset_bytes + page_cells * (plane.heads * code_bytes + head * scale_bytes),
          .scale_bytes = scale_bytes,
          .block_cells = 1};
}

struct SelectScratch {
  Floats scores;
  Floats ranked;

  SelectScratch(Arena& arena, const strata_op_index_select& op, const Frame& frame)
      : scores(arena.floats(std::min(scoring_rows, frame.floats(op.query).rows),
                            frame.settings.position_limit / op.block_cells)),
        ranked(arena.floats(scores.rows, scores.columns)) {}
};

// Finds the lowest score that is taken, and takes the first of the blocks that have it.
void select_blocks(std::span<const float> scores, float* ranked, std::span<int32_t> chosen) {
  if (scores.size() <= chosen.size()) {
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = i < scores.size() ? static_cast<int32_t>(i) : -1;
    return;
  }
  float* last = ranked + chosen.size() - 1;
  std::nth_element(ranked, last, std::copy(scores.begin(), scores.end(), ranked), std::greater());
  ptrdiff_t ties = std::count(ranked, last + 1, *last);
  int32_t* next = chosen.data();
  for (size_t block = 0; block < scores.size(); ++block) {
    if (scores[block] > *last || (scores[block] == *last && ties-- > 0)) *next++ = static_cast<int32_t>(block);
  }
}

// Rows of one sequence that attend together: they share their list of cells, and each sees a part of it.
struct RowGroup {
  const strata_sequence* sequence;
  size_t first_row;
  size_t rows;
  size_t first_position;
  const int32_t* blocks;  // nullptr if they see every cell
  size_t entry_count;     // of the first row; each further row sees one more
};

struct AttentionScratch {
  RowGroup* groups;
  size_t splits;
  Floats parts;  // for each row, head and split: the sums, the highest score and the total

  AttentionScratch(Arena& arena, const strata_op_attention& op, const Frame& frame)
      : groups(arena.take<RowGroup>(frame.floats(op.query).rows)),
        splits(frame.floats(op.query).rows <= most_split_rows ? most_splits : 1),
        parts(arena.floats(splits == 1 ? 0 : splits * frame.floats(op.query).all().size() / op.keys.head_width,
                           op.keys.head_width + 2)) {}
};

void rotate_if_int4(const strata_cache_plane& plane, float* head) {
  if (plane.type != STRATA_CACHE_INT4) return;
  for (size_t first = 0; first < plane.head_width; first += 32)
    reference::hadamard(std::span<float, 32>(head + first, 32));
}

class Attention {
 public:
  Attention(const strata_op_attention& op, const Frame& frame, const Context& context, const AttentionScratch& scratch)
      : op_(op), frame_(frame), context_(context), scratch_(scratch) {}

  void run() const {
    const std::span<const RowGroup> groups = group_rows();
    size_t entries = 0;
    for (const RowGroup& group : groups) entries += group.rows * group.entry_count;
    // Later rows have more cells, so they go first and the short ones fill the gaps.
    const size_t count = groups.size() * op_.keys.heads * scratch_.splits;
    context_.pool.share(count, 1000 + entries * query_.columns / 8 / count, [&](Share share) {
      for (size_t item = count - share.end; item < count - share.first; ++item) {
        const size_t split = item % scratch_.splits;
        const size_t kv_head = item / scratch_.splits % op_.keys.heads;
        attend(groups[item / scratch_.splits / op_.keys.heads], kv_head, split, share.scratch);
      }
    });
    if (scratch_.splits == 1) return;
    const size_t heads = query_.columns / width_;
    context_.pool.for_each(groups.size() * heads, 4 * width_,
                           [&](size_t item) { merge(groups[item / heads], item % heads); });
  }

 private:
  // A row whose budget covers all its blocks sees every cell.
  [[nodiscard]] std::span<const RowGroup> group_rows() const {
    const auto blocks = frame_.integers(op_.blocks);
    const size_t most_rows = scratch_.splits == 1 ? most_queries / group_heads_ : 1;
    RowGroup* end = scratch_.groups;
    frame_.for_each_row([&](const strata_sequence& sequence, size_t row, size_t position) {
      if (blocks && (position + 1) / op_.block_cells > blocks.columns) {
        *end++ = {&sequence,
                  row,
                  1,
                  position,
                  blocks[row].data(),
                  blocks.columns * op_.block_cells + (position + 1) % op_.block_cells};
      } else if (row > sequence.first_row && end[-1].rows < most_rows) {
        ++end[-1].rows;
      } else {
        *end++ = {&sequence, row, 1, position, nullptr, position + 1};
      }
    });
    return {scratch_.groups, end};
  }

  // How many splits a group uses. They lie evenly among its items, so that shares of adjacent items are even too.
  [[nodiscard]] size_t used_splits(const RowGroup& group) const {
    return std::bit_floor(std::clamp<size_t>(group.entry_count / fewest_split_cells, 1, scratch_.splits));
  }

  [[nodiscard]] CellList cells_of(const strata_cache_plane& plane, const RowGroup& group, size_t kv_head) const {
    CellList list = list_cells(plane, *group.sequence, frame_.settings.page_cells, kv_head);
    if (group.blocks == nullptr) return list;
    list.blocks = group.blocks;
    list.block_count = frame_.integers(op_.blocks).columns;
    list.block_cells = op_.block_cells;
    list.tail_cell = (group.first_position + 1) / op_.block_cells * op_.block_cells;
    return list;
  }

  [[nodiscard]] std::span<float> part_of(size_t row, size_t head, size_t split) const {
    return scratch_.parts[(row * query_.columns / width_ + head) * scratch_.splits + split];
  }

  void attend(const RowGroup& group, size_t kv_head, size_t item, std::byte* memory) const {
    const size_t splits = used_splits(group);
    if (item % (scratch_.splits / splits) != 0) return;
    const size_t split = item / (scratch_.splits / splits);
    const size_t entry_count = group.entry_count + group.rows - 1;
    const auto start_of = [&](size_t part) {
      return std::min(entry_count, sdk::round_up(entry_count * part / splits, widest_panel));
    };

    Arena arena(memory + thread_scratch_bytes / 2);
    const Floats queries = arena.floats(group.rows * group_heads_, width_);
    const Floats sums = arena.floats(queries.rows, width_);
    std::array<size_t, most_queries> ends{};
    std::array<float, most_queries> highest{};
    std::array<float, most_queries> totals{};
    const auto row_of = [&](size_t i) { return group.first_row + i / group_heads_; };
    const auto head_of = [&](size_t i) { return kv_head * group_heads_ + i % group_heads_; };
    for (size_t i = 0; i < queries.rows; ++i) {
      context_.kernels.scale_by(op_.scale, &query_[row_of(i)][head_of(i) * width_], width_, queries[i].data());
      rotate_if_int4(op_.keys, queries[i].data());
      ends[i] = group.entry_count + i / group_heads_;
    }
    context_.kernels.attend(
        {cells_of(op_.keys, group, kv_head), cells_of(op_.values, group, kv_head), start_of(split), start_of(split + 1),
         queries.rows, queries.data, ends.data(), sums.data, highest.data(), totals.data()},
        memory);
    for (size_t i = 0; i < queries.rows; ++i) {
      if (scratch_.splits == 1) {
        finish(row_of(i), head_of(i), sums[i].data(), totals[i]);
        continue;
      }
      float* after_sums = std::copy_n(sums[i].data(), width_, part_of(row_of(i), head_of(i), split).data());
      after_sums[0] = highest[i];
      after_sums[1] = totals[i];
    }
  }

  // Adds a row's splits into the first.
  void merge(const RowGroup& group, size_t head) const {
    const auto all = part_of(group.first_row, head, 0);
    for (size_t split = 1; split < used_splits(group); ++split) {
      const auto part = part_of(group.first_row, head, split);
      const float highest = std::max(all[width_], part[width_]);
      context_.kernels.combine(std::exp(all[width_] - highest), all.data(), std::exp(part[width_] - highest),
                               part.data(), all.size(), all.data());
      all[width_] = highest;
    }
    finish(group.first_row, head, all.data(), all.back());
  }

  void finish(size_t row, size_t head, const float* sums, float total) const {
    float* out = &frame_.floats(op_.out)[row][head * width_];
    context_.kernels.scale_by(1 / total, sums, width_, out);
    rotate_if_int4(op_.values, out);
    if (const Floats gate = frame_.floats(op_.gate)) {
      context_.kernels.sigmoid_gate(&gate[row][(2 * head + 1) * width_], out, width_, out);
    }
  }

  const strata_op_attention& op_;
  const Frame& frame_;
  const Context& context_;
  const AttentionScratch& scratch_;
  Floats query_ = frame_.floats(op_.query);
  size_t width_ = op_.keys.head_width;
  size_t group_heads_ = query_.columns / width_ / op_.keys.heads;
};

}  // namespace

size_t scratch_bytes(const strata_op_index_select& op, const sdk::Program& program) {
  return measure<SelectScratch>(op, program);
}

void run(const strata_op_index_select& op, const Frame& frame, const Context& context) {
  const Floats query = frame.floats(op.query);
  const auto blocks = frame.integers(op.blocks);
  const size_t heads = query.columns / op.block_keys.head_width;
  if (heads > most_queries || op.block_keys.head_width > widest_cache_head) return reference::run(op, frame);
  Arena arena(context.scratch);
  const SelectScratch scratch(arena, op, frame);

  for (const strata_sequence& sequence : frame.sequences()) {
    const CellList keys = list_cells(op.block_keys, sequence, frame.settings.page_cells / op.block_cells, 0);
    for (size_t first = 0; first < sequence.row_count; first += scoring_rows) {
      const size_t rows = std::min(scoring_rows, sequence.row_count - first);
      const auto complete_at = [&](size_t t) { return (sequence.first_position + first + t + 1) / op.block_cells; };
      const size_t count = complete_at(rows - 1);
      const size_t stripes = count > blocks.columns ? (count + scoring_stripe - 1) / scoring_stripe : 0;
      context.pool.share(stripes, scoring_stripe * (rows + 4) * query.columns / 24, [&](Share share) {
        if (share.first == share.end) return;
        context.kernels.score_blocks(
            {keys, share.first * scoring_stripe, std::min(count, share.end * scoring_stripe), rows, heads,
             query[sequence.first_row + first].data(), scratch.scores.data, scratch.scores.columns},
            share.scratch);
      });
      context.pool.for_each(rows, blocks.columns + 20 * count, [&](size_t t) {
        select_blocks(scratch.scores[t].first(complete_at(t)), scratch.ranked[t].data(),
                      blocks[sequence.first_row + first + t]);
      });
    }
  }
}

size_t scratch_bytes(const strata_op_attention& op, const sdk::Program& program) {
  return measure<AttentionScratch>(op, program);
}

void run(const strata_op_attention& op, const Frame& frame, const Context& context) {
  const size_t group_heads = frame.floats(op.query).columns / op.keys.head_width / op.keys.heads;
  if (group_heads > most_queries || op.keys.head_width > widest_cache_head) return reference::run(op, frame);
  Arena arena(context.scratch);
  Attention(op, frame, context, AttentionScratch(arena, op, frame)).run();
}

}  // namespace strata::cpu
