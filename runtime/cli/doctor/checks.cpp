#include "runtime/cli/doctor/checks.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "runtime/backend/kernel_log.hpp"
#include "runtime/cli/planning/plan_view.hpp"
#include "runtime/cli/planning/published_sizes.hpp"
#include "runtime/engine/setup/speed_probe.hpp"
#include "runtime/memory/planner/room.hpp"
#include "runtime/platform/graphics_cards.hpp"
#include "runtime/platform/machine.hpp"
#include "runtime/platform/memory/host_memory.hpp"
#include "runtime/platform/stopwatch.hpp"

namespace strata::cli {
namespace {

constexpr memory::Speeds typical;

std::string speed_text(double bytes_per_second) { return fmt::format("{:.1f} GB/s", bytes_per_second / 1e9); }

void check_link(const backend::Device& card, Report& report) {
  const double speed = engine::measure_link_bytes_per_second(card);
  const CardFacts facts = card_facts(card.info().pci_address);  // at once, while the link is awake
  const std::string form = facts.lanes == 0
                               ? "width and rate unknown"
                               : fmt::format("{} of {} lanes at {} of {} GT/s", facts.lanes, facts.most_lanes,
                                             facts.gigatransfers, facts.most_gigatransfers);
  report.add("  link", fmt::format("{} to the card; {}", speed_text(speed), form));
  if (facts.lanes < facts.most_lanes) {
    report.advise(
        fmt::format("The card has {} of its {} lanes, which slows prompts. Use the slot nearest to the processor, and "
                    "see whether an M.2 drive shares its lanes.",
                    facts.lanes, facts.most_lanes));
  } else if (speed < typical.link_bytes_per_second / 2) {
    report.advise(
        fmt::format("The link carries {}, which slows prompts. PCIe 4.0 x16 gives about {}; check the slot's setting "
                    "in the firmware.",
                    speed_text(speed), speed_text(typical.link_bytes_per_second)));
  }
}

// Up to half of the free RAM, so that nothing else is pushed out.
void check_pinning(const backend::Device& card, Report& report) {
  constexpr uint64_t block_bytes = 256 * memory::mib;
  constexpr double most_seconds = 10;
  const uint64_t wanted_bytes = available_host_bytes() / 2;
  std::list<HostMemory> blocks;
  std::list<backend::Pinning> pinned;
  try {
    for (const Stopwatch watch; (pinned.size() + 1) * block_bytes <= wanted_bytes && watch.seconds() < most_seconds;)
      pinned.emplace_back(card, blocks.emplace_back(block_bytes).bytes());
    report.add("  pinning", fmt::format("{} tried, and no limit met", size_text(pinned.size() * block_bytes)));
  } catch (const sdk::Error&) {
    const std::string limit = size_text(pinned.size() * block_bytes);
    report.add("  pinning", "refused beyond " + limit);
    report.advise(fmt::format(
        "The driver pins only {} of RAM. Experts beyond that reach the card through a copy, which slows prompts.",
        limit));
  }
}

}  // namespace

void check_plugins(std::span<const backend::Candidate> candidates, Report& report) {
  for (const backend::Candidate& candidate : candidates) {
    const std::string abi = candidate.plugin ? fmt::format(" (ABI {}.{})", candidate.plugin->table().abi_major,
                                                           candidate.plugin->table().abi_minor)
                                             : "";
    const std::string device = candidate.device_name.empty() || candidate.passed_over.empty()
                                   ? candidate.device_name
                                   : candidate.device_name + ": ";
    report.add("Plugin", fmt::format("{}{}: {}{}", candidate.backend, abi, device, candidate.passed_over));
    if (!candidate.passed_over.empty() && !candidate.lacks_card)
      report.advise(fmt::format("The {} plugin is passed over: {}.", candidate.backend, candidate.passed_over));
  }
  if (candidates.empty() || !candidates.front().passed_over.empty()) {
    report.fail("No device can be used. Install the plugins, or name their folder with --plugin-dir.");
  } else if (candidates.front().is_host) {
    report.advise("No graphics card is used, so everything runs on the processor, and prompts are slow.");
  }
}

void check_card(const backend::Device& card, Report& report) {
  const std::string driver = card_facts(card.info().pci_address).driver;
  report.add("  driver", driver.empty() ? "unknown" : driver);
  const strata_memory_info room = card.query_memory();
  const uint64_t total_bytes = card.info().memory_bytes;
  report.add("  memory", fmt::format("{} free of {}{}", size_text(room.free_bytes), size_text(total_bytes),
                                     card.drives_display() ? "; it drives a display" : ""));
  if (const uint64_t others = memory::left_of(total_bytes, room.free_bytes + room.overhead_bytes);
      others > total_bytes / 4)
    report.advise(fmt::format("Other programs, or a running server, hold {} of VRAM, which could cache experts.",
                              size_text(others)));
  if (const auto ceilings = backend::measure_ceilings(card))
    report.add("  speed",
               fmt::format("reads {}, multiplies at {:.0f} TOPS", speed_text(ceilings->read_bytes_per_second),
                           ceilings->operations_per_second / 1e12));
  if (card.is_integrated()) return;
  check_link(card, report);
  check_pinning(card, report);
}

void check_ram_size(Report& report) {
  constexpr uint64_t smallest_size_bytes = uint64_t{32} << 30;  // about the experts of the smallest whole model
  const uint64_t free_bytes = available_host_bytes();
  report.add("RAM", fmt::format("{} free of {}", size_text(free_bytes), size_text(installed_host_bytes())));
  if (free_bytes < smallest_size_bytes)
    report.advise(fmt::format(
        "With {} of free RAM, Qwen3.8-Flash-Next reads many experts from the disk. `strata models` shows what fits.",
        size_text(free_bytes)));
}

void check_ram_speed(const backend::Device& processor, Report& report) {
  const auto ceilings = backend::measure_ceilings(processor);
  if (!ceilings) return;
  report.add("  speed", fmt::format("{} from RAM, with {} cores", speed_text(ceilings->read_bytes_per_second),
                                    usable_core_count()));
  if (ceilings->read_bytes_per_second < typical.ram_bytes_per_second / 2) {
    report.advise(
        fmt::format("RAM is read at {}, which bounds decode. Two channels of DDR4 give about {}; check that both hold "
                    "a module, and that XMP or EXPO is on.",
                    speed_text(ceilings->read_bytes_per_second), speed_text(typical.ram_bytes_per_second)));
  }
}

void check_disk(const hub::Library& library, Report& report) {
  std::vector<hub::LocalModel> models = library.models();
  std::erase_if(models, [](const hub::LocalModel& model) { return !model.is_whole; });
  const auto largest = std::ranges::max_element(models, {}, &hub::LocalModel::bytes);
  const std::optional<double> speed =
      largest != models.end() ? engine::measure_ssd_bytes_per_second(largest->path) : std::nullopt;
  report.add("Disk", fmt::format("{} free for models; {}", hub::download_size(library.free_disk_bytes()),
                                 speed ? "the largest model is read at " + speed_text(*speed)
                                       : "no model to measure its speed on"));
  if (speed && *speed < typical.ssd_bytes_per_second / 2)
    report.advise(
        fmt::format("The disk reads {}, which slows loading and every expert that RAM does not hold. Keep models on an "
                    "NVMe drive; see --models-dir.",
                    speed_text(*speed)));
  const PublishedSize& usual = *std::ranges::find(published_sizes(), "IQ3_S", &PublishedSize::tag);
  if (models.empty() && library.free_disk_bytes() < usual.download_bytes)
    report.advise(fmt::format("The {} download takes {}. Free some space, or choose another disk with --models-dir.",
                              usual.tag, hub::download_size(usual.download_bytes)));
}

}  // namespace strata::cli
