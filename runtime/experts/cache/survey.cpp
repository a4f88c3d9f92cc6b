#include "runtime/experts/cache/survey.hpp"

#include <algorithm>

namespace strata::experts {
namespace {

constexpr size_t most_victims = 512;
constexpr size_t most_moves = 128;  // each is a driver call, made while the CPU's threads need the cores

template <class Before>
void keep_first(std::vector<Scored>& experts, size_t count, Before before) {
  if (experts.size() > count) {
    std::nth_element(experts.begin(), experts.begin() + static_cast<ptrdiff_t>(count), experts.end(), before);
    experts.resize(count);
  }
  std::sort(experts.rbegin(), experts.rend(), before);
}

}  // namespace

void keep_coldest(std::vector<Scored>& experts, size_t count) { keep_first(experts, count, std::less<>()); }

void keep_hottest(std::vector<Scored>& experts, size_t count) {
  keep_first(experts, count, [](const Scored& a, const Scored& b) { return b < a; });
}

Survey::Survey(const memory::MemoryPlan& plan, const Heat& heat, const Directory& directory, uint32_t file_candidates,
               Bounces bounces)
    : plan_(plan),
      heat_(heat),
      directory_(directory),
      file_candidates_(file_candidates),
      bounces_(std::move(bounces)),
      listed_victims_(plan.classes.size()),
      coldest_victim_(plan.classes.size()),
      scanned_(plan.class_of_layer.size()) {
  candidates_.victims.resize(plan.classes.size());
  found_.victims.resize(plan.classes.size());
}

void Survey::scan(uint32_t layer) {
  if (scanned_[layer]) return;
  scanned_[layer] = true;
  const uint32_t size_class = plan_.class_of_layer[layer];
  const bool has_ram = plan_.classes[size_class].ram_slots > 0;
  const float threshold = directory_.has_empty(Tier::vram, size_class) ? 0 : coldest_victim_[size_class];
  const ExpertId first = layer * plan_.experts.experts_per_layer;
  for (ExpertId expert = first; expert < first + plan_.experts.experts_per_layer; ++expert) {
    const Scored entry = scored(expert);
    if (directory_.is_evictable(expert)) {
      found_.victims[size_class].push_back(entry);
    } else if (directory_.is_in(Tier::vram, expert)) {
      if (has_ram) found_.cold_without_copy.push_back(entry);
    } else if (directory_.host_has(expert)) {
      if (entry.heat >= threshold) found_.hot_on_host.push_back(entry);
    } else if (file_candidates_ > 0) {
      found_.hot_in_files.push_back(entry);
    }
  }
}

void Survey::conclude() {
  for (uint32_t layer = 0; layer < scanned_.size(); ++layer) scan(layer);
  for (size_t size_class = 0; size_class < found_.victims.size(); ++size_class) {
    std::vector<Scored>& victims = found_.victims[size_class];
    keep_coldest(victims, most_victims);
    listed_victims_[size_class] = victims.size();
    coldest_victim_[size_class] = victims.empty() ? any_heat : victims.back().heat;
  }
  keep_coldest(found_.cold_without_copy, most_moves);
  keep_hottest(found_.hot_on_host, most_moves);
  keep_hottest(found_.hot_in_files, file_candidates_);
  std::swap(found_, candidates_);
  tick_ = directory_.tick();
  clear_scans();
}

void Survey::restart() {
  clear_scans();
  coldest_victim_.assign(coldest_victim_.size(), 0);
  conclude();
}

void Survey::clear_scans() {
  for (std::vector<Scored>& victims : found_.victims) victims.clear();
  found_.cold_without_copy.clear();
  found_.hot_on_host.clear();
  found_.hot_in_files.clear();
  scanned_.assign(scanned_.size(), false);
}

bool Survey::runs_low(uint32_t size_class, size_t count) const {
  return candidates_.victims[size_class].size() < std::min(count, listed_victims_[size_class]);
}

}  // namespace strata::experts
