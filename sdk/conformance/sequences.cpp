#include "sdk/conformance/sequences.hpp"

#include <cmath>
#include <strata/reference/cache.hpp>

#include "sdk/conformance/cases.hpp"

namespace strata::conformance {

size_t Batch::rows() const {
  size_t total = 0;
  for (const Share& share : shares) total += share.rows;
  return total;
}

std::string Batch::name() const {
  std::string text;
  for (const Share& share : shares) {
    text += (text.empty() ? "rows=" : "+") + std::to_string(share.rows) + "@" + std::to_string(share.first_position);
  }
  return text;
}

std::vector<Batch> usual_batches() {
  std::vector<Batch> batches;
  batches.reserve(row_counts.size() + 4);
  for (const uint32_t rows : row_counts) batches.push_back({{{rows, rows % 3 == 2 ? 29U : 0}}});
  batches.push_back({{{1, 47}}});
  batches.push_back({{{1, 63}, {1, 0}, {1, 18}}, 64});
  batches.push_back({{{4, 2}, {4, 61}}, 32});
  batches.push_back({{{3, 14}, {70, 5}, {1, 40}, {9, 0}}});
  return batches;
}

std::vector<Batch> few_batches() { return {{{{1, 39}}}, {{{4, 30}}}, {{{3, 0}, {2, 46}}}, {{{37, 0}}, 32}}; }

uint64_t Sequences::add_state(StatePart part) {
  part.offset_bytes = state_bytes_;
  state_bytes_ += sdk::round_up(part.rows * part.columns * sizeof(float), 16) + 16;
  return state_parts_.emplace_back(part).offset_bytes;
}

uint64_t Sequences::ring(size_t rows, size_t width, Tolerance tolerance) {
  return add_state({"ring", 0, rows, width, true, tolerance});
}

strata_delta_state Sequences::delta_state(uint32_t key_heads, uint32_t value_heads, uint32_t head_width,
                                          Tolerance tolerance) {
  return {add_state({"state", 0, size_t{value_heads} * head_width, head_width, false, tolerance}), key_heads,
          value_heads, head_width, 0};
}

strata_cache_plane Sequences::given_plane(strata_cache_type type, uint32_t heads, uint32_t head_width,
                                          uint32_t block_cells, Draw draw) {
  if (trial_.target.plugin.supports_cache_type(type) == 0) {
    throw sdk::Error(STRATA_UNSUPPORTED, "the plugin does not support the cache type " + cache_name(type));
  }
  const strata_cache_plane layout{page_bytes_, type, heads, head_width, 0};
  page_bytes_ += sdk::round_up(sdk::plane_bytes(layout, batch_.page_cells / block_cells), 16);
  planes_.push_back({layout, block_cells, std::move(draw), true});
  return layout;
}

strata_cache_plane Sequences::stored_plane(strata_cache_type type, uint32_t heads, uint32_t head_width,
                                           uint32_t block_cells) {
  given_plane(type, heads, head_width, block_cells, [this](std::span<float> cell) { trial_.random.fill(cell); });
  planes_.back().is_given = false;
  return planes_.back().layout;
}

// The pages lie out of order, and the table's entries past them are NULL.
void Sequences::allocate_pages(strata_sequence& sequence, size_t end_position) {
  const size_t stride_bytes = sdk::round_up(page_bytes_, 256);
  const auto pages_below = [&](size_t position) { return (position + batch_.page_cells - 1) / batch_.page_cells; };
  std::vector<int32_t> order(pages_below(end_position));
  trial_.random.fill_distinct(order, order.size());
  std::byte* pages = trial_.memory.allocate("the pages", order.size() * stride_bytes);
  const auto table =
      trial_.memory.allocate_array<void*>("a page table", pages_below(trial_.program.settings.position_limit));
  for (size_t i = 0; i < table.size(); ++i) {
    table[i] = i < order.size() ? pages + order[i] * stride_bytes : nullptr;
    trial_.memory.holds_address(&table[i]);
  }
  sequence.pages = table.data();
}

void Sequences::allocate(size_t launches) {
  list_ = trial_.memory.allocate_array<strata_sequence>("the sequences", batch_.shares.size());
  strata_program& settings = trial_.program.settings;
  settings.sequences = list_.data();
  settings.sequence_count = static_cast<uint32_t>(list_.size());
  settings.page_cells = batch_.page_cells;
  const auto end_of = [&](Batch::Share share) {
    return share.first_position + static_cast<uint32_t>(launches) * share.rows;
  };
  for (const Batch::Share share : batch_.shares)
    settings.position_limit = std::max(settings.position_limit, end_of(share));

  uint32_t first_row = 0;
  for (size_t i = 0; i < list_.size(); ++i) {
    const Batch::Share share = batch_.shares[i];
    strata_sequence& sequence = list_[i];
    sequence = {first_row, 0, share.first_position, 0, trial_.memory.allocate("the state", state_bytes_), nullptr};
    if (!planes_.empty()) allocate_pages(sequence, end_of(share));
    trial_.memory.holds_address(&sequence.state);
    trial_.memory.holds_address(&sequence.pages);
    draw_past(sequence);
    first_row += share.rows;

    trial_.after_launch([this, i] {
      for (const StatePart& part : state_parts_) {
        trial_.expect_near(part.name + (" of sequence " + std::to_string(i)),
                           {reference::state_at(list_[i], part.offset_bytes), part.rows, part.columns}, part.tolerance);
      }
      for (const Plane& plane : planes_) {
        if (!plane.is_given) check_cells(plane, i);
      }
    });
  }
  trial_.before_launch([this] { advance(); });
}

void Sequences::draw_cells(const Plane& plane, const strata_sequence& sequence, size_t first_position,
                           size_t end_position) {
  std::vector<float> values(plane.layout.head_width);
  for (size_t cell = first_position / plane.block_cells; cell < end_position / plane.block_cells; ++cell) {
    for (size_t head = 0; head < plane.layout.heads; ++head) {
      plane.draw(values);
      reference::encode_cell(
          plane.layout.type, values,
          reference::find_cell(plane.layout, sequence.pages, batch_.page_cells / plane.block_cells, head, cell));
    }
  }
}

void Sequences::draw_past(const strata_sequence& sequence) {
  if (sequence.first_position == 0) return;
  for (const StatePart& part : state_parts_) {
    const size_t rows = part.is_ring ? std::min<size_t>(part.rows, sequence.first_position) : part.rows;
    trial_.random.fill({reference::state_at(sequence, part.offset_bytes), rows * part.columns},
                       part.is_ring ? 1 : 0.1F);
  }
  for (const Plane& plane : planes_) draw_cells(plane, sequence, 0, sequence.first_position);
}

void Sequences::advance() {
  for (size_t i = 0; i < list_.size(); ++i) {
    strata_sequence& sequence = list_[i];
    sequence.first_position += sequence.row_count;
    sequence.row_count = batch_.shares[i].rows;
    const size_t end_position = size_t{sequence.first_position} + sequence.row_count;
    for (const Plane& plane : planes_) {
      if (plane.is_given) draw_cells(plane, sequence, sequence.first_position, end_position);
    }
  }
}

// Compares what this launch's cells mean, rather than their bits.
void Sequences::check_cells(const Plane& plane, size_t sequence_index) {
  const strata_sequence& sequence = list_[sequence_index];
  const strata_cache_plane& layout = plane.layout;
  const size_t first_cell = sequence.first_position / plane.block_cells;
  const size_t count = ((sequence.first_position + sequence.row_count) / plane.block_cells - first_cell) * layout.heads;
  const size_t scale_bytes = sdk::cache_scale_bytes(layout.type, layout.head_width);
  std::vector<float> expected(count * layout.head_width);
  std::vector<float> actual(expected.size());
  for (size_t i = 0; i < count; ++i) {
    const reference::Cell cell = reference::find_cell(layout, sequence.pages, batch_.page_cells / plane.block_cells,
                                                      i % layout.heads, first_cell + i / layout.heads);
    const reference::Cell twin{trial_.memory.downloaded(cell.codes),
                               scale_bytes == 0 ? nullptr : trial_.memory.downloaded(cell.scales)};
    reference::decode_cell(layout.type, cell, {&expected[i * layout.head_width], layout.head_width});
    reference::decode_cell(layout.type, twin, {&actual[i * layout.head_width], layout.head_width});
    trial_.accept(cell.codes, sdk::cache_code_bytes(layout.type, layout.head_width));
    trial_.accept(cell.scales, scale_bytes);
  }
  trial_.report("new cells of sequence " + std::to_string(sequence_index) + " in the plane at " +
                    std::to_string(layout.offset_bytes),
                compare(expected, actual, size_t{layout.heads} * layout.head_width, {cache_noise(layout.type)}));
}

void Sequences::for_each_row(const std::function<void(const strata_sequence&, size_t, size_t)>& visit) const {
  reference::Frame{trial_.program.settings}.for_each_row(visit);
}

strata_rotation make_rotation(Trial& trial, uint32_t pair_count, bool adjacent_pairs, float magnitude) {
  const auto frequencies = trial.memory.allocate_array<double>("the frequencies", pair_count);
  for (size_t i = 0; i < pair_count; ++i) frequencies[i] = std::pow(1e4, -static_cast<double>(i) / pair_count);
  return {frequencies.data(), pair_count, adjacent_pairs ? 1U : 0, magnitude, 0};
}

}  // namespace strata::conformance
