// Finds the experts that are next to move, ahead of the need and while the device is busy.
#pragma once

#include <functional>
#include <limits>

#include "runtime/experts/cache/directory.hpp"
#include "runtime/experts/cache/heat.hpp"

namespace strata::experts {

struct Scored {
  float heat = 0;
  ExpertId expert = none;

  bool operator<(const Scored& other) const { return heat < other.heat; }
};

// Cut `experts` down to the `count` coldest, or hottest, and put the most extreme last.
void keep_coldest(std::vector<Scored>& experts, size_t count);
void keep_hottest(std::vector<Scored>& experts, size_t count);

inline constexpr float any_heat = std::numeric_limits<float>::infinity();

// Whether an expert lies in unpinned RAM, from where it reaches the device through the bounce ring.
using Bounces = std::function<bool(ExpertId)>;

// Each list is used up from the back, and its heats are weighted by Survey::miss_cost. An entry may be out of date by
// then, so its user checks it.
struct Candidates {
  std::vector<std::vector<Scored>> victims;  // by class: cached, and the host has them too
  std::vector<Scored> cold_without_copy;     // cached only
  std::vector<Scored> hot_on_host;           // not cached
  std::vector<Scored> hot_in_files;
};

// A decode step scans each layer just after its turn, so that little is left to do at its end.
class Survey {
 public:
  // The references must outlive it. It lists up to `file_candidates` experts that are only in the files.
  Survey(const memory::MemoryPlan& plan, const Heat& heat, const Directory& directory, uint32_t file_candidates,
         Bounces bounces);

  // A factor on the expert's heat, wherever it competes for the cache. Bouncing takes the CPU's time as well as the
  // link's.
  [[nodiscard]] float miss_cost(ExpertId expert) const { return bounces_(expert) ? 2 : 1; }
  [[nodiscard]] Scored scored(ExpertId expert) const { return {heat_(expert) * miss_cost(expert), expert}; }

  void scan(uint32_t layer);
  // Scans the other layers, and replaces the candidates.
  void conclude();
  // After the heat or the cache has changed in another way than by a decode step.
  void restart();

  [[nodiscard]] Candidates& candidates() { return candidates_; }
  // Whether a class could run out of listed victims within `count` more.
  [[nodiscard]] bool runs_low(uint32_t size_class, size_t count) const;
  // The directory's tick at the last conclusion.
  [[nodiscard]] uint64_t tick() const { return tick_; }

 private:
  void clear_scans();

  const memory::MemoryPlan& plan_;
  const Heat& heat_;
  const Directory& directory_;
  uint32_t file_candidates_;
  Bounces bounces_;

  Candidates candidates_;
  uint64_t tick_ = 0;
  std::vector<size_t> listed_victims_;  // by class, at the conclusion
  std::vector<float> coldest_victim_;   // likewise: no colder expert is worth listing for promotion

  Candidates found_;
  std::vector<bool> scanned_;  // by layer
};

}  // namespace strata::experts
