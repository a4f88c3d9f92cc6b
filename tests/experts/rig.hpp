// A model of expert layers alone, whose routing the test chooses, run through the tiers and checked against the
// reference ops on the file's bytes.
#pragma once

#include <random>

#include "runtime/experts/tiers.hpp"
#include "runtime/platform/files/file.hpp"
#include "tests/support/scratch_folder.hpp"

namespace strata::test {

// Random experts of three size classes in a file, at offsets that are aligned to 32 bytes only.
struct ToyExperts {
  explicit ToyExperts(uint32_t experts_per_layer = 16, uint32_t width = 32);

  ScratchFolder folder;
  std::filesystem::path path;
  memory::ExpertShapes shapes;
  std::string contents;
  std::vector<float> routers;  // [layers, experts, width]
  std::vector<experts::LayerSource> sources;
};

inline constexpr uint64_t kib = 1024;

backend::Device open_cpu();
backend::Device open_deferring(const backend::PluginOptions& options = {});

struct RigSettings {
  memory::Settings memory{.max_context = 512, .chunk_rows = 160};
  experts::Settings tiers;
  uint64_t helper_bytes = 0;  // on tiers.helper
};

// A cache for about a third of the experts of ToyExperts(64), all of which a long prompt borrows.
RigSettings squeezed();

class Rig {
 public:
  Rig(const ToyExperts& model, const backend::Device& device, const RigSettings& settings);

  // Both append rows to the context, and return whether the results and all of the KV cache are right.
  bool step(uint32_t rows);
  bool prompt(uint32_t rows);
  void clear_context() { set_length(0); }
  // Has the arena follow the plan for those settings.
  void replan(const RigSettings& settings);

  [[nodiscard]] uint32_t length() const { return length_; }
  [[nodiscard]] const memory::MemoryPlan& plan() const { return tiers.plan(); }

  // Rows choose among `topic_size` experts of each layer, from `topic_start` on.
  uint32_t topic_start = 0;
  uint32_t topic_size;
  // Instead, rows choose as the layers' routers do on the first layer's input, which later layers change little.
  bool follows_routers = false;
  // Layers post the next one's router logits.
  bool guesses_next = true;
  // The results are expected to lack each row's last choice.
  bool expects_skipped_tail = false;
  experts::LayerHook between_layers;
  std::vector<std::string> notices;
  memory::Arena arena;
  experts::Tiers tiers;

 private:
  struct Operands;

  [[nodiscard]] sdk::Program program(const Operands& operands, const experts::Wiring& wiring, float* out) const;
  [[nodiscard]] std::vector<float> expected(const Operands& operands) const;
  [[nodiscard]] std::vector<int32_t> choose(size_t layer, std::span<const float> x);
  bool pass(experts::Pass pass, uint32_t rows);
  void set_length(uint32_t length);
  [[nodiscard]] bool kv_is_intact() const;

  const ToyExperts& model_;
  backend::Device device_;
  backend::Queue queue_;
  std::mt19937 random_{7};
  uint32_t length_ = 0;
  uint32_t pages_ = 0;
};

// A second device, with room for a few experts.
void add_helper(RigSettings& settings, const backend::PluginOptions& options = {});

size_t count_in(const Rig& rig, experts::Tier tier);

// Whether every step was right. A full context starts again.
bool decode(Rig& rig, uint32_t steps, uint32_t rows = 1);

}  // namespace strata::test
