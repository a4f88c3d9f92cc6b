// Who makes room for whom: always the colder for the hotter.
#pragma once

#include <limits>

#include "runtime/experts/directory.hpp"
#include "runtime/experts/heat.hpp"

namespace strata::experts {

struct Scored {
  float heat = 0;
  ExpertId expert = none;

  bool operator<(const Scored& other) const { return heat < other.heat; }
};

// Cut `experts` down to the `count` coldest, or hottest, and put the most extreme last.
void keep_coldest(std::vector<Scored>& experts, size_t count);
void keep_hottest(std::vector<Scored>& experts, size_t count);

// A move is worth its bytes when one expert is this much hotter than the other.
inline constexpr float worthwhile_ratio = 1.25F;
inline constexpr float any_heat = std::numeric_limits<float>::infinity();

// Sorting is done ahead, in `survey`, while the device is busy. Taking a cache slot is then O(1) and allocates nothing.
class Policy {
 public:
  // All three must outlive it. Unless `ram_adapts`, no expert leaves RAM for another.
  Policy(const plan::MemoryPlan& plan, const Heat& heat, Directory& directory, bool ram_adapts);

  // Lists the next victims.
  void survey();
  // Whether a class could run out of listed victims in the next `count`, though it has more.
  [[nodiscard]] bool runs_low(uint32_t size_class, size_t count) const;
  // The heat of a class's next victim: 0 with an empty slot, any_heat with no victim.
  [[nodiscard]] float victim_heat(uint32_t size_class) const;

  // Takes an empty cache slot, or that of the coldest expert below `heat` which the host also has and which was not
  // used since the survey. `none` if there is neither.
  uint32_t take_cache_slot(uint32_t size_class, float heat);

  // Takes a RAM slot for `expert`: an empty one, a surplus copy's, or that of its layer's coldest expert below `heat`.
  uint32_t take_ram_slot(ExpertId expert, float heat);
  // Takes the RAM slot of the hottest cached expert above `heat`.
  uint32_t take_copy_slot(uint32_t size_class, float heat);

 private:
  [[nodiscard]] bool is_evictable(ExpertId expert) const;
  uint32_t take_coldest_of_layer(ExpertId neighbour, float heat);
  void list_copies(uint32_t size_class);

  const plan::MemoryPlan& plan_;
  const Heat& heat_;
  Directory& directory_;
  bool ram_adapts_;
  uint64_t surveyed_step_ = 0;
  std::vector<std::vector<Scored>> victims_;  // by class
  std::vector<size_t> listed_victims_;        // by class, at the survey
  std::vector<std::vector<Scored>> copies_;   // by class, listed when first needed after a survey
};

}  // namespace strata::experts
