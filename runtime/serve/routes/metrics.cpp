#include "runtime/serve/routes/metrics.hpp"

#include <fmt/format.h>

namespace strata::serve {
namespace {

class MetricsPage {
 public:
  // A name that ends in _total is a counter, and any other a gauge.
  template <class Value>
  void add(std::string_view name, std::string_view help, Value value) {
    describe(name, help);
    text_ += fmt::format("strata_{} {}\n", name, value);
  }

  template <class Value = uint64_t>
  void add_by(std::string_view label, std::string_view name, std::string_view help,
              std::initializer_list<std::pair<std::string_view, Value>> values) {
    describe(name, help);
    for (const auto& value : values) {
      text_ += fmt::format("strata_{}{{{}=\"{}\"}} {}\n", name, label, value.first, value.second);
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void describe(std::string_view name, std::string_view help) {
    text_ += fmt::format("# HELP strata_{0} {1}\n# TYPE strata_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
  }

  std::string text_;
};

void add_request_metrics(MetricsPage& page, const engine::Statistics& totals) {
  page.add("requests_total", "Requests that the engine has finished.", totals.requests);
  page.add("requests_running", "Requests on the engine.", totals.running_requests);
  page.add("requests_waiting", "Requests in the queue.", totals.waiting_requests);
  page.add("prompt_tokens_total", "Prompt tokens, the cached ones included.", totals.prompt_tokens);
  page.add("cached_tokens_total", "Prompt tokens that were not computed again.", totals.cached_tokens);
  page.add("generated_tokens_total", "Reply tokens.", totals.generated_tokens);
  page.add("encoded_images_total", "Images that went through the vision tower.", totals.encoded_images);
  page.add("drafted_tokens_total", "Drafts that were verified.", totals.drafted_tokens);
  page.add("accepted_drafts_total", "Drafts that were right.", totals.accepted_drafts);
  page.add("prompt_seconds_total", "Time until first tokens.", totals.prompt_seconds);
  page.add("decode_seconds_total", "Time after first tokens.", totals.decode_seconds);
  page.add("parked_conversations", "Conversations kept in RAM.", totals.swapped_conversations);
  page.add("kv_cells", "Positions in the conversations that are on the device.", totals.kv_tokens);
  page.add("prompt_chunk_tokens", "The largest prompt chunk at that length.", totals.prompt_chunk_tokens);
  page.add("expert_cache_bytes", "The device's expert cache at that length.", totals.expert_cache_bytes);
  page.add("device_bytes", "The device memory that the model holds, but for the driver's own.", totals.device_bytes);
  page.add("model_loaded", "1 while the model is on its devices.", totals.is_loaded ? 1 : 0);
}

void add_tier_metrics(MetricsPage& page, const engine::ExpertUses& uses, const experts::Counters& tiers) {
  page.add_by("tier", "expert_uses_total", "Routed choices, by where the expert was found.",
              {{"vram", uses.vram}, {"ram", uses.ram}, {"ssd", uses.file}});
  page.add("expert_cpu_uses_total", "Routed choices that the CPU computed.", uses.on_cpu);
  page.add("expert_skipped_uses_total", "Routed choices that --route-tail-skip left out.", tiers.decode.skipped);
  page.add("expert_file_read_bytes_total", "Expert bytes read from the model's files after loading.",
           tiers.file_read_bytes);
  page.add_by("guess", "expert_reads_ahead_total", "Experts read from the files before their layer chose.",
              {{"right", tiers.right_guesses}, {"wrong", tiers.guessed_reads - tiers.right_guesses}});
  page.add_by("guess", "expert_prefetches_total", "Experts copied to the device before their layer chose.",
              {{"right", tiers.right_prefetches}, {"wrong", tiers.prefetches - tiers.right_prefetches}});
  page.add_by("source", "ram_moves_total", "Experts taken into RAM, from a read that was needed anyway or their own.",
              {{"stage", tiers.ram_moves_from_stage}, {"file", tiers.ram_moves_from_file}});
  page.add_by("reason", "expert_link_bytes_total", "Expert bytes copied between the host and the device.",
              {{"miss", tiers.fetched_bytes},
               {"guess", tiers.prefetched_bytes},
               {"prompt", tiers.streamed_bytes},
               {"promotion", tiers.promoted_bytes},
               {"write_back", tiers.written_back_bytes}});
  page.add("tier_windows_total", "Decode steps that the tiers served.", tiers.steps);
  page.add_by<double>("part", "tier_window_seconds_total", "The serving thread's time in those steps.",
                      {{"device_wait", tiers.device_wait_seconds},
                       {"placing", tiers.placing_seconds},
                       {"cpu", tiers.cpu_seconds},
                       {"file_wait", tiers.file_wait_seconds}});
  page.add("tier_chunks_total", "Prompt chunks that the tiers served.", tiers.chunks);
  page.add_by<double>("part", "tier_chunk_seconds_total", "The serving thread's time in those chunks.",
                      {{"device_wait", tiers.prompt_device_wait_seconds},
                       {"link_wait", tiers.prompt_link_wait_seconds},
                       {"cpu", tiers.prompt_cpu_seconds},
                       {"file_wait", tiers.prompt_file_wait_seconds}});
}

}  // namespace

std::string metrics_page(const engine::Statistics& statistics) {
  MetricsPage page;
  add_request_metrics(page, statistics);
  add_tier_metrics(page, statistics.expert_uses, statistics.tiers);
  return page.text();
}

}  // namespace strata::serve
