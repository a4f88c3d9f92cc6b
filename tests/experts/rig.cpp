#include "tests/experts/rig.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <strata/reference/interpreter.hpp>

#include "runtime/memory/planner/stages.hpp"
#include "tests/support/paths.hpp"

namespace strata::test {
namespace {

constexpr uint32_t toy_choices = 3;
constexpr uint64_t toy_page_bytes = 4096;

// Random codes under scales that keep the weights near 0.03.
void append_weights(std::string& bytes, strata_type type, size_t count, std::mt19937& random) {
  const sdk::Format format = sdk::format_of(type);
  for (size_t block = 0; block < count / format.block_weights; ++block) {
    const size_t start = bytes.size();
    for (uint32_t i = 0; i < format.block_bytes; ++i) bytes.push_back(static_cast<char>(random()));
    const int high_byte = type == STRATA_TYPE_Q8_0 ? 0x0C : type == STRATA_TYPE_Q4_0 ? 0x1C : 0x27;
    bytes[start + 1] = static_cast<char>((bytes[start + 1] & 0x80) | high_byte);
  }
}

uint64_t toy_workspace_bytes(const ToyExperts& model, uint32_t rows) {
  return 8192 + uint64_t{rows} * 32 * model.shapes.model_width;
}

memory::MemoryPlan toy_plan(const ToyExperts& model, const backend::Device& device, const RigSettings& settings) {
  const memory::ModelNeeds needs{
      .experts = model.shapes,
      .page_bytes = toy_page_bytes,
      .page_tokens = 16,
      .step_rows = 16,
      .chunk_bytes = [&](uint32_t rows, uint32_t) { return toy_workspace_bytes(model, rows); }};
  // Planned as a host device, which can have a cap finer than a graphics card's pages.
  memory::Settings separate = settings.memory;
  if (!device.is_host() && !separate.device_cap_bytes) separate.device_cap_bytes = memory::gib;
  const memory::Machine machine{.device_is_host = true, .host_available_bytes = 4 * memory::gib};
  memory::Stage stage{.memory = memory::make_plan(needs, machine, separate)};
  if (!device.is_host() && !stage.memory.maps_experts) stage.memory.bounce_slots = 3;  // as a card gets
  if (settings.tiers.helper) memory::add_helper(stage, {"helper", machine, settings.helper_bytes}, separate);
  return stage.memory;
}

experts::Settings with_notices(experts::Settings settings, std::vector<std::string>& notices) {
  settings.exact = true;
  settings.notice = [&notices](const std::string& notice) { notices.push_back(notice); };
  return settings;
}

}  // namespace

ToyExperts::ToyExperts(uint32_t experts_per_layer, uint32_t width)
    : shapes{width, width, experts_per_layer, toy_choices} {
  const memory::ExpertFormats small{STRATA_TYPE_Q4_0, STRATA_TYPE_Q8_0};
  const memory::ExpertFormats large{STRATA_TYPE_F16, STRATA_TYPE_F16};
  shapes.layers = {small, large, small, {STRATA_TYPE_Q8_0, STRATA_TYPE_Q4_0}, large};
  path = folder / "experts.bin";
  std::mt19937 random(1);
  const auto append = [&](strata_type type) {
    contents.append(32 * (1 + random() % 100), '\xFF');
    const size_t offset = contents.size();
    append_weights(contents, type, size_t{experts_per_layer} * width * width, random);
    return experts::MatrixSource{path, offset, nullptr, width * sdk::row_bytes(type, width)};
  };
  for (const memory::ExpertFormats& formats : shapes.layers) {
    sources.push_back({append(formats.gate_up), append(formats.gate_up), append(formats.down)});
  }
  const size_t router_floats = size_t{experts_per_layer} * width;
  routers.resize(sources.size() * router_floats);
  for (float& weight : routers) weight = static_cast<float>(random() % 2000) / 1000 - 1;
  for (experts::LayerSource& layer : sources) {
    for (experts::MatrixSource* matrix : {&layer.gate, &layer.up, &layer.down}) {
      matrix->mapped = reinterpret_cast<const std::byte*>(contents.data()) + matrix->file_offset;
    }
  }
  folder.write("experts.bin", contents);
}

backend::Device open_cpu() { return {backend::Plugin(cpu_plugin_file()), 0, {{"threads", "1"}}}; }

backend::Device open_deferring(const backend::PluginOptions& options) {
  backend::PluginOptions unsealed = options;
  unsealed["sealed"] = "0";  // the rig writes and reads KV pages itself
  return {backend::Plugin(test_plugin_file("deferring")), 0, unsealed};
}

struct Rig::Operands {
  uint32_t rows;
  std::vector<float> x;
  std::vector<float> weights;
  std::vector<std::vector<int32_t>> choices;  // by layer
};

Rig::Rig(const ToyExperts& model, const backend::Device& device, const RigSettings& settings)
    : topic_size(model.shapes.experts_per_layer),
      arena(device, toy_plan(model, device, settings)),
      tiers(device, open_cpu(), toy_plan(model, device, settings), arena, model.sources,
            with_notices(settings.tiers, notices)),
      model_(model),
      device_(device),
      queue_(device) {
  tiers.load();
}

// Each layer adds its experts' results to its input.
sdk::Program Rig::program(const Operands& operands, const experts::Wiring& wiring, float* out) const {
  const uint32_t rows = operands.rows;
  sdk::Program program;
  program.settings = {.flags = STRATA_PROGRAM_EXACT,
                      .mailbox = wiring.mailbox,
                      .first_ticket = wiring.first_ticket,
                      .mailbox_deadline_ms = wiring.mailbox_deadline_ms};
  const auto floats = [&](uint32_t count, const float* data) {
    return program.external(STRATA_TYPE_F32, count, model_.shapes.model_width, data);
  };
  const auto integers = [&](const int32_t* data) { return program.external(STRATA_TYPE_I32, rows, toy_choices, data); };
  const auto cut = [&] { return wiring.cuts ? program.cut() : 0; };
  const bool shared = wiring.host_x != nullptr;
  strata_value_id x = floats(rows, operands.x.data());
  for (uint32_t layer = 0; layer < operands.choices.size(); ++layer) {
    const strata_value_id choices = integers(operands.choices[layer].data());
    const strata_value_id results = floats(rows * toy_choices, nullptr);
    const strata_value_id sum = floats(rows, layer + 1 == operands.choices.size() ? out : nullptr);
    if (float* guesses = wiring.host_guesses(layer);
        guesses != nullptr && guesses_next && layer + 1 < operands.choices.size()) {
      const uint32_t count = model_.shapes.experts_per_layer;
      const float* router = &model_.routers[size_t{layer + 1} * count * model_.shapes.model_width];
      program.add(strata_op_matmul{
          .x = x, .weight = floats(count, router), .out = program.external(STRATA_TYPE_F32, rows, count, guesses)});
    }
    if (wiring.host_choices != nullptr) {
      program.add(strata_op_post{.choices = choices,
                                 .x = shared ? x : 0,
                                 .host_choices = integers(wiring.host_choices),
                                 .host_x = shared ? floats(rows, wiring.host_x) : 0});
    }
    cut();
    cut();
    program.add(strata_op_experts{.x = x,
                                  .choices = choices,
                                  .results = results,
                                  .expert_count = model_.shapes.experts_per_layer,
                                  .places = wiring.places(layer),
                                  .expert_width = model_.shapes.model_width,
                                  .gate_up_type = model_.shapes.layers[layer].gate_up,
                                  .down_type = model_.shapes.layers[layer].down});
    cut();
    program.add(strata_op_join{.results = results,
                               .host_results = shared ? floats(rows * toy_choices, wiring.host_results) : 0,
                               .weights = program.external(STRATA_TYPE_F32, rows, toy_choices, operands.weights.data()),
                               .shared = x,
                               .out = sum});
    x = sum;
  }
  return program;
}

std::vector<float> Rig::expected(const Operands& operands) const {
  std::vector<strata_expert_place> places;
  for (const experts::LayerSource& layer : model_.sources) {
    for (uint32_t i = 0; i < model_.shapes.experts_per_layer; ++i) {
      const auto at = [&](const experts::MatrixSource& matrix) {
        return const_cast<std::byte*>(matrix.mapped) + i * matrix.stride_bytes;
      };
      places.push_back({at(layer.gate), at(layer.up), at(layer.down)});
    }
  }
  std::vector<float> out(operands.x.size());
  const sdk::Program plain =
      program(operands, {.first_places = places.data(), .places_stride = model_.shapes.experts_per_layer}, out.data());
  const backend::Buffer workspace(device_, STRATA_MEMORY_DEVICE, reference::Interpreter::workspace_bytes(plain));
  reference::Interpreter(plain, workspace.bytes()).run(0);
  return out;
}

std::vector<int32_t> Rig::choose(size_t layer, std::span<const float> x) {
  const uint32_t count = model_.shapes.experts_per_layer;
  const uint32_t width = model_.shapes.model_width;
  std::vector<int32_t> choices;
  for (; !x.empty(); x = x.subspan(width)) {
    std::vector<std::pair<float, int32_t>> scored;
    for (uint32_t i = 0; i < (follows_routers ? count : topic_size); ++i) {
      const uint32_t expert = (topic_start + i) % count;
      const float* router = &model_.routers[(layer * count + expert) * width];
      const auto score =
          follows_routers ? std::inner_product(router, router + width, x.begin(), 0.0F) : static_cast<float>(random_());
      scored.emplace_back(score, expert);
    }
    std::partial_sort(scored.begin(), scored.begin() + toy_choices, scored.end(), std::greater());
    for (uint32_t rank = 0; rank < toy_choices; ++rank) choices.push_back(scored[rank].second);
  }
  return choices;
}

bool Rig::pass(experts::Pass pass, uint32_t rows) {
  Operands operands{rows, std::vector<float>(size_t{rows} * model_.shapes.model_width),
                    std::vector<float>(size_t{rows} * toy_choices, 0.5F)};
  for (float& value : operands.x) value = static_cast<float>(random_() % 2000) / 1000 - 1;
  for (size_t layer = 0; layer < model_.sources.size(); ++layer) operands.choices.push_back(choose(layer, operands.x));

  set_length(length_ + rows);
  const bool is_chunk = pass == experts::Pass::chunk;
  std::vector<float> out(operands.x.size());
  const sdk::Program wired = program(operands, tiers.wiring(pass, rows), out.data());
  const backend::Buffer own(device_, STRATA_MEMORY_DEVICE, device_.plugin().workspace_bytes(wired));
  const std::span<std::byte> loan =
      arena.lend(is_chunk ? plan().loan_bytes(rows, toy_workspace_bytes(model_, rows)) : 0);
  const std::span<std::byte> ring = loan.first(is_chunk ? plan().ring_bytes(rows) : 0);
  const std::span<std::byte> lent = is_chunk ? loan.subspan(ring.size()) : own.bytes();
  std::fill(lent.begin(), lent.end(), std::byte{0xFF});
  // The loan is sized for the reference ops; the CPU plugin's kernels can need more.
  const backend::Executable executable(device_, wired, lent.size() >= own.size() ? lent : own.bytes());
  const experts::LayerRange layers{0, static_cast<uint32_t>(model_.sources.size())};
  if (is_chunk) {
    tiers.run_chunk(queue_, executable, rows, layers, ring, between_layers);
  } else {
    tiers.run_step(queue_, executable, rows, layers);
  }
  for (size_t row = 1; expects_skipped_tail && row <= rows; ++row) operands.weights[row * toy_choices - 1] = 0;
  const std::vector<float> wanted = expected(operands);
  const auto is_close = [](float a, float b) { return std::abs(a - b) < 1e-4F * (1 + std::abs(b)); };
  return std::equal(out.begin(), out.end(), wanted.begin(), is_close) && kv_is_intact();
}

bool Rig::step(uint32_t rows) { return pass(experts::Pass::step, rows); }

bool Rig::prompt(uint32_t rows) {
  for (const uint32_t end = length_ + rows; length_ < end;) {
    if (!pass(experts::Pass::chunk, arena.plan().next_chunk_rows(length_, end - length_))) return false;
  }
  return true;
}

void Rig::replan(const RigSettings& settings) { arena.follow(toy_plan(model_, device_, settings)); }

// Page i is full of the byte i + 1.
void Rig::set_length(uint32_t length) {
  const uint32_t pages = plan().kv_pages(length);
  arena.resize_kv(pages);
  for (; pages_ < pages; ++pages_) std::memset(arena.kv_page(pages_), static_cast<int>(pages_ + 1), toy_page_bytes);
  pages_ = pages;
  length_ = length;
}

bool Rig::kv_is_intact() const {
  for (uint32_t page = 0; page < pages_; ++page) {
    const std::string wanted(toy_page_bytes, static_cast<char>(page + 1));
    if (std::memcmp(arena.kv_page(page), wanted.data(), wanted.size()) != 0) return false;
  }
  return true;
}

RigSettings squeezed() {
  RigSettings settings;
  settings.memory.device_cap_bytes = 1000 << 10;
  settings.tiers.hand_off = experts::HandOff::segmented;
  return settings;
}

size_t count_in(const Rig& rig, experts::Tier tier) {
  const std::vector<experts::Tier> map = rig.tiers.map();
  return static_cast<size_t>(std::count(map.begin(), map.end(), tier));
}

void add_helper(RigSettings& settings, const backend::PluginOptions& options) {
  settings.tiers.helper = open_deferring(options);
  settings.helper_bytes = 100 * kib;
}

bool decode(Rig& rig, uint32_t steps, uint32_t rows) {
  for (uint32_t i = 0; i < steps; ++i) {
    if (rig.length() + rows > rig.plan().max_context) rig.clear_context();
    if (!rig.step(rows)) return false;
  }
  return true;
}

}  // namespace strata::test
