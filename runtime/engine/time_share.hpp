// Divides time between prompts and running replies, from measured durations alone, so that it suits any machine.
#pragma once

#include <algorithm>
#include <cstdint>

namespace strata::engine {

class TimeShare {
 public:
  // A reply should pause for about a second at most, and a piece's length is only a prediction.
  static constexpr double piece_seconds = 0.75;

  // `reply_share` is above 0 and below 1, so every piece is followed by a window.
  explicit TimeShare(double reply_share) : owed_per_second_(reply_share / (1 - reply_share)) {}

  [[nodiscard]] bool owes_replies() const { return owed_seconds_ > 0; }
  // The most rows that a piece of a prompt should have while replies wait for it.
  [[nodiscard]] uint32_t piece_rows() const { return static_cast<uint32_t>(std::clamp(piece_rows_, 1.0, 1e9)); }

  // Longer pieces cost less per row, so scaling up a quick one errs on the short side.
  void record_piece(uint32_t rows, double seconds, bool replies_waited) {
    const double scaled = rows * piece_seconds / std::max(seconds, 1e-6);
    piece_rows_ = seconds > piece_seconds ? scaled : std::max(piece_rows_, scaled);
    owed_seconds_ = replies_waited ? seconds * owed_per_second_ : 0;
  }

  void record_window(double seconds) { owed_seconds_ -= seconds; }

 private:
  double owed_per_second_;
  double owed_seconds_ = 0;
  double piece_rows_ = 16;
};

}  // namespace strata::engine
