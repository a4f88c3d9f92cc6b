#include "runtime/experts/settings.hpp"

#include <fmt/core.h>

namespace strata::experts {
namespace {

// Each stage learns into a file of its own.
ProfileFiles files_of_stage(const Settings& settings, size_t layers) {
  ProfileFiles files = settings.profiles;
  if (settings.model_layers.value_or(layers) == layers || files.learned.empty()) return files;
  files.learned.replace_extension(
      fmt::format("{}+{}{}", settings.first_layer, layers, files.learned.extension().string()));
  return files;
}

}  // namespace

std::vector<ExpertId> Settings::load_ranking(const plan::ExpertShapes& shapes) const {
  if (!ranking.empty() || shapes.layers.empty()) return ranking;
  if (profiles.given.empty()) return files_of_stage(*this, shapes.layers.size()).load(shapes, notice);
  plan::ExpertShapes model = shapes;
  model.layers.resize(model_layers.value_or(shapes.layers.size()));
  const ExpertId first = first_layer * shapes.experts_per_layer;
  std::vector<ExpertId> own;
  for (const ExpertId expert : profiles.load(model, notice)) {
    if (expert >= first && expert - first < shapes.total_experts()) own.push_back(expert - first);
  }
  return own;
}

void Settings::save_ranking(const plan::ExpertShapes& shapes, std::span<const ExpertId> learned) const {
  files_of_stage(*this, shapes.layers.size()).save(shapes, learned, notice);
}

}  // namespace strata::experts
