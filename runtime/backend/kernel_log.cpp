#include "runtime/backend/kernel_log.hpp"

#include <fmt/core.h>

#include <chrono>

namespace strata::backend {
namespace {

// All null unless the plugin has the whole table.
strata_timing timing_of(const Device& device) {
  const void* offered = device.plugin().table().extension(STRATA_EXTENSION_TIMING);
  const strata_timing table = offered != nullptr ? sdk::read_sized<strata_timing>(offered) : strata_timing{};
  const bool is_whole = table.prepare != nullptr && table.take_spans != nullptr && table.measure_ceilings != nullptr;
  return is_whole ? table : strata_timing{};
}

}  // namespace

bool KernelLog::is_offered(const Device& device) { return timing_of(device).prepare != nullptr; }

Executable KernelLog::prepare(const sdk::Program& program, std::span<std::byte> workspace, bool is_draft) {
  const auto start = std::chrono::steady_clock::now();
  Entry& entry = entries_.emplace_back(Entry{{std::make_shared<const sdk::Program>(program), is_draft}});
  const auto open = device_.open();
  program.lend([&](const strata_program& lent) {
    device_.plugin().call(timing_of(device_).prepare, open->get(), &lent, workspace.data(), workspace.size(),
                          &entry.executable);
  });
  entry.times.preparing_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return {{entry.executable, [this, &entry, open](strata_executable*) { retire(entry); }},
          static_cast<uint32_t>(program.segment_count())};
}

void KernelLog::take_spans(Entry& entry) {
  const strata_span* spans = nullptr;
  uint32_t count = 0;
  device_.plugin().call(timing_of(device_).take_spans, queue_.handle(), entry.executable, &spans, &count);
  const size_t ops = entry.times.program->ops().size();
  for (const strata_span& span : std::span(spans, count)) {
    if (span.kind != STRATA_SPAN_OVERHEAD && (span.first_op >= ops || span.op_count > ops - span.first_op)) {
      throw sdk::Error(STRATA_FAILED, fmt::format("{} plugin: it timed {} ops from op {} of a program that has {}",
                                                  device_.plugin().name(), span.op_count, span.first_op, ops));
    }
    if (span.launches != 0) entry.times.spans.push_back(span);
  }
}

void KernelLog::retire(Entry& entry) noexcept {
  try {
    take_spans(entry);
  } catch (...) {
    entry.failure = std::current_exception();
  }
  device_.plugin().table().destroy_executable(std::exchange(entry.executable, nullptr));
}

std::vector<ProgramTimes> KernelLog::take() {
  std::vector<ProgramTimes> taken;
  for (Entry& entry : entries_) {
    if (entry.failure) std::rethrow_exception(entry.failure);
    if (entry.executable != nullptr) take_spans(entry);
    taken.push_back(std::exchange(entry.times, {entry.times.program, entry.times.is_draft}));
  }
  entries_.remove_if([](const Entry& entry) { return entry.executable == nullptr; });
  return taken;
}

std::optional<strata_ceilings> measure_ceilings(const Device& device) {
  if (!KernelLog::is_offered(device)) return std::nullopt;
  strata_ceilings ceilings{.size = sizeof ceilings};
  device.plugin().call(timing_of(device).measure_ceilings, device.open()->get(), &ceilings);
  return ceilings;
}

}  // namespace strata::backend
