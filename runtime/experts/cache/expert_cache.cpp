#include "runtime/experts/cache/expert_cache.hpp"

namespace strata::experts {
namespace {

// The ranked experts, then the others, taking turns between the layers.
Heat first_heat(const memory::MemoryPlan& plan, const Settings& settings) {
  const memory::ExpertShapes& shapes = plan.experts;
  std::vector<ExpertId> order;
  std::vector<bool> listed(shapes.total_experts());
  const auto list = [&](ExpertId expert) {
    if (!listed.at(expert)) order.push_back(expert);
    listed[expert] = true;
  };
  for (const ExpertId expert : settings.load_ranking(shapes)) list(expert);
  const size_t ranked = order.size();
  for (uint32_t index = 0; index < shapes.experts_per_layer; ++index) {
    for (ExpertId expert = index; expert < listed.size(); expert += shapes.experts_per_layer) list(expert);
  }
  return {order, ranked, shapes.experts_per_layer};
}

}  // namespace

ExpertCache::ExpertCache(const memory::MemoryPlan& plan, const Settings& settings, Bounces bounces)
    : heat(first_heat(plan, settings)),
      directory(plan),
      survey(plan, heat, directory, settings.ram_adapt.value_or(0), std::move(bounces)),
      policy(plan, heat, directory, survey, settings.ram_adapt.has_value()) {}

}  // namespace strata::experts
