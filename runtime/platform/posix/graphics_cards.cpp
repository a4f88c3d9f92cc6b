#include "runtime/platform/graphics_cards.hpp"

#include <fstream>
#include <string>
#include <vector>

#include "runtime/platform/machine.hpp"

namespace strata {
namespace {

constexpr const char* pci_devices_folder = "sys/bus/pci/devices";

// WSL reaches the cards of Windows through this device.
bool cards_are_paravirtual(const std::filesystem::path& root) {
  std::error_code unknown;
  return std::filesystem::exists(root / "dev/dxg", unknown);
}

// None if it cannot be listed.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code unlisted;
  return {std::filesystem::directory_iterator(folder, unlisted), {}};
}

uint32_t hex_number(const std::filesystem::path& file) {
  uint32_t number = 0;
  std::ifstream(file) >> std::hex >> number;
  return number;
}

template <class Value>
Value leading(const std::filesystem::path& file) {
  Value value{};
  std::ifstream(file) >> value;
  return value;
}

}  // namespace

Presence card_presence(uint16_t pci_vendor, const std::filesystem::path& root) {
  constexpr uint32_t display_controller = 0x03;
  constexpr uint32_t processing_accelerator = 0x12;
  for (const std::filesystem::path& device : entries_of(root / pci_devices_folder)) {
    const uint32_t base_class = hex_number(device / "class") >> 16;
    const bool is_card = base_class == display_controller || base_class == processing_accelerator;
    if (is_card && hex_number(device / "vendor") == pci_vendor) return Presence::present;
  }
  return cards_are_paravirtual(root) ? Presence::unknown : Presence::absent;
}

bool card_drives_display(std::string_view pci_address, const std::filesystem::path& root) {
  if (cards_are_paravirtual(root)) return true;
  if (pci_address.empty()) return false;
  for (const std::filesystem::path& card : entries_of(root / pci_devices_folder / pci_address / "drm")) {
    for (const std::filesystem::path& connector : entries_of(card)) {
      if (std::string status; std::ifstream(connector / "status") >> status && status == "connected") return true;
    }
  }
  return false;
}

std::optional<uint64_t> card_budget_room_bytes(const std::string& /*name*/) { return std::nullopt; }

std::string graphics_drivers() { return operating_system(); }

CardFacts card_facts(std::string_view pci_address, const std::filesystem::path& root) {
  if (pci_address.empty()) return {};
  const std::filesystem::path card = root / pci_devices_folder / pci_address;
  std::error_code none;
  const std::string driver = std::filesystem::read_symlink(card / "driver", none).filename();
  const auto version = leading<std::string>(card / "driver/module/version");
  return {.driver = version.empty() ? driver : driver + " " + version,
          .lanes = leading<uint32_t>(card / "current_link_width"),
          .most_lanes = leading<uint32_t>(card / "max_link_width"),
          .gigatransfers = leading<double>(card / "current_link_speed"),
          .most_gigatransfers = leading<double>(card / "max_link_speed")};
}

}  // namespace strata
