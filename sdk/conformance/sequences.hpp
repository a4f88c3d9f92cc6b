// The sequences of a trial, with their state and their K/V pages.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sdk/conformance/trial.hpp"

namespace strata::conformance {

// How a launch's rows are shared between sequences.
struct Batch {
  struct Share {
    uint32_t rows;
    uint32_t first_position;
  };
  std::vector<Share> shares;
  uint32_t page_cells = 16;

  [[nodiscard]] size_t rows() const;
  // Such as "rows=3@0+9@30".
  [[nodiscard]] std::string name() const;
};

// Single sequences of many lengths, new and continued, and mixtures.
std::vector<Batch> usual_batches();
// A decode step, a window of drafts, a mixture and a prompt.
std::vector<Batch> few_batches();

// Declare the parts of the state and of a page, then call `allocate`. What precedes a sequence's first position
// is random and the rest poisoned. Each launch continues where the one before ended.
class Sequences {
 public:
  using Draw = std::function<void(std::span<float>)>;

  Sequences(Trial& trial, Batch batch) : trial_(trial), batch_(std::move(batch)) {}

  // Returns its offset.
  uint64_t ring(size_t rows, size_t width, Tolerance tolerance);
  strata_delta_state delta_state(uint32_t key_heads, uint32_t value_heads, uint32_t head_width, Tolerance tolerance);
  // A plane that the program stores to, with a cell for every `block_cells` positions.
  strata_cache_plane stored_plane(strata_cache_type type, uint32_t heads, uint32_t head_width,
                                  uint32_t block_cells = 1);
  // One that it only reads: the cells of each launch's rows are drawn before it.
  strata_cache_plane given_plane(strata_cache_type type, uint32_t heads, uint32_t head_width, uint32_t block_cells,
                                 Draw draw);

  // Makes room for this many launches. Comes before any input that depends on positions.
  void allocate(size_t launches);
  // The next launch starts after each sequence's row_count rows, so lowering that rejects the others.
  [[nodiscard]] std::span<strata_sequence> list() const { return list_; }
  void for_each_row(const std::function<void(const strata_sequence&, size_t row, size_t position)>& visit) const;

 private:
  struct StatePart {
    const char* name;
    size_t offset_bytes;
    size_t rows;
    size_t columns;
    bool is_ring;
    Tolerance tolerance;
  };
  struct Plane {
    strata_cache_plane layout;
    uint32_t block_cells;
    Draw draw;
    bool is_given;
  };

  uint64_t add_state(StatePart part);
  void allocate_pages(strata_sequence& sequence, size_t end_position);
  void draw_cells(const Plane& plane, const strata_sequence& sequence, size_t first_position, size_t end_position);
  void draw_past(const strata_sequence& sequence);
  void advance();
  void check_cells(const Plane& plane, size_t sequence_index);

  Trial& trial_;
  Batch batch_;
  std::vector<StatePart> state_parts_;
  std::vector<Plane> planes_;
  size_t state_bytes_ = 16;  // nothing starts at offset 0, where a forgotten offset would work
  size_t page_bytes_ = 16;
  std::span<strata_sequence> list_;
};

// Rotates `pair_count` pairs, at the frequencies of a base of 10,000.
strata_rotation make_rotation(Trial& trial, uint32_t pair_count, bool adjacent_pairs = false, float magnitude = 1);

}  // namespace strata::conformance
