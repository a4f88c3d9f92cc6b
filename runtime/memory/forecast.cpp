#include "runtime/memory/forecast.hpp"

#include <cmath>

#include "runtime/memory/planner/room.hpp"

namespace strata::memory {
namespace {

struct CurvePoint {
  double x;
  double y;
};

// Published for Qwen3.8-Flash-Next: the hit rate by the cached share of the experts; the share of a layer's experts
// that a prefill chunk uses, by log2 of its rows; how a decode step's distinct experts and its misses grow with its
// rows; and the draft tokens that are accepted, between prose and code.
constexpr std::array<CurvePoint, 6> hit_rates{{{0, 0}, {0.06, 0.45}, {0.125, 0.67}, {0.25, 0.81}, {0.4, 0.96}, {1, 1}}};
constexpr std::array<CurvePoint, 6> routed_shares{{{0, 0.02}, {3, 0.08}, {6, 0.26}, {11, 0.77}, {13, 0.96}, {16, 1}}};
constexpr double distinct_experts_exponent = 0.7;
constexpr double missed_experts_exponent = 0.8;
constexpr double draft_acceptance = 0.7;

// How near the engine comes to the speeds of its parts. These depend on its code, not on the hardware.
constexpr double further_row_cost = 0.07;    // what a further row adds to the dense kernels' time, besides its products
constexpr double miss_efficiency = 0.9;      // a layer's few misses do not split evenly between the link and the CPU
constexpr double prefetch_efficiency = 0.7;  // of the link during the dense kernels, in right guesses
constexpr double guessed_share = 0.5;        // of the misses, at most
constexpr double prefill_efficiency = 0.7;   // the products' share of a chunk's computing time
constexpr double hand_off_seconds = 15e-6;   // the host's turn in a layer
constexpr double drafted_vocabulary_share = 0.4;

// Straight between the points, and level outside them.
double interpolate(std::span<const CurvePoint> curve, double x) {
  x = std::clamp(x, curve.front().x, curve.back().x);
  const auto right =
      std::find_if(curve.begin() + 1, curve.end(), [&](const CurvePoint& point) { return point.x >= x; });
  const CurvePoint& left = *(right - 1);
  return std::lerp(left.y, right->y, (x - left.x) / (right->x - left.x));
}

// Two kinds of work that run side by side, but wait for each other in every layer.
double overlapped(double seconds, double other_seconds) { return std::hypot(seconds, other_seconds); }

double share_of_experts(const MemoryPlan& plan, uint64_t bytes) {
  return std::min(static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(plan.expert_bytes, 1)), 1.0);
}

double chosen_share(const ExpertShapes& shapes) {
  return static_cast<double>(shapes.experts_per_row) / std::max(shapes.experts_per_layer, 1U);
}

double operations_per_row(const MemoryPlan& plan, const Workload& work) {
  const ExpertShapes& shapes = plan.experts;
  const uint64_t expert_weights = uint64_t{3} * shapes.model_width * shapes.expert_width;
  return 2 * static_cast<double>(work.layer_weights + shapes.layers.size() * shapes.experts_per_row * expert_weights);
}

bool streams_experts(const MemoryPlan& plan) { return plan.placement == Placement::tiered && !plan.shares_host_memory; }

// A device cannot fetch from a mapped file, so the CPU then has all misses.
double miss_bytes_per_second(const MemoryPlan& plan, const Speeds& speeds) {
  const double link = plan.maps_experts ? 0 : speeds.link_bytes_per_second;
  return miss_efficiency * std::min(link + speeds.cpu_bytes_per_second, speeds.ram_bytes_per_second);
}

void add_stage_to_step(DecodeForecast& step, const MemoryPlan& plan, const Workload& work, const Speeds& speeds,
                       double share_of_stages) {
  const double rows = step.rows;
  const auto all_bytes = static_cast<double>(plan.expert_bytes);
  const auto expert_bytes = [&](double exponent) {
    return all_bytes * std::min(chosen_share(plan.experts) * std::pow(rows, exponent), 1.0);
  };
  const double device_speed = speeds.device_bytes_per_second;
  const double dense_seconds =
      static_cast<double>(work.step_bytes) / device_speed * (1 + further_row_cost * (rows - 1)) +
      (rows - 1) * operations_per_row(plan, work) / speeds.device_operations_per_second;
  step.dense_seconds += dense_seconds;
  step.draft_seconds += (rows - 1) * static_cast<double>(work.draft_bytes) / device_speed;
  step.ssd_seconds += miss_rate(1 - share_of_experts(plan, ssd_bytes_at(plan, short_context))) *
                      expert_bytes(missed_experts_exponent) / speeds.ssd_bytes_per_second;

  const double computing_seconds =
      expert_bytes(distinct_experts_exponent) / (plan.shares_host_memory ? speeds.cpu_bytes_per_second : device_speed);
  if (!streams_experts(plan)) {
    step.expert_seconds += computing_seconds;
    return;
  }
  const double misses = miss_rate(share_of_experts(plan, cache_bytes_at(plan, short_context) + plan.helper_bytes));
  step.hit_rate -= misses * share_of_stages;
  const double missed_bytes = misses * expert_bytes(missed_experts_exponent);
  const double copy_speed = plan.maps_experts ? 0 : std::min(speeds.link_bytes_per_second, speeds.ram_bytes_per_second);
  const double prefetched_bytes =
      std::min(prefetch_efficiency * dense_seconds * copy_speed, guessed_share * missed_bytes);
  step.expert_seconds +=
      overlapped(computing_seconds, (missed_bytes - prefetched_bytes) / miss_bytes_per_second(plan, speeds)) +
      static_cast<double>(plan.experts.layers.size()) * hand_off_seconds;
}

// The chunk ends at `tokens`. Its loan is taken as the largest chunk's, in proportion.
double chunk_seconds(const MemoryPlan& plan, const Workload& work, const Speeds& speeds, uint32_t tokens,
                     uint32_t rows) {
  const uint64_t loan_bytes = plan.max_loan_bytes * rows / plan.largest_chunk_rows();
  const double routed = std::max(interpolate(routed_shares, std::log2(rows)), chosen_share(plan.experts));
  const double computing_seconds =
      rows * operations_per_row(plan, work) / (prefill_efficiency * speeds.device_operations_per_second) +
      static_cast<double>(work.step_bytes) / speeds.device_bytes_per_second;
  const uint64_t link_bytes =
      streams_experts(plan) ? left_of(plan.expert_bytes, cache_bytes_at(plan, tokens, loan_bytes)) : 0;
  const double link_seconds =
      static_cast<double>(link_bytes) / std::min(speeds.link_bytes_per_second, speeds.ram_bytes_per_second);
  const double ssd_seconds = static_cast<double>(ssd_bytes_at(plan, tokens, loan_bytes)) / speeds.ssd_bytes_per_second;
  return overlapped(computing_seconds, routed * overlapped(link_seconds, ssd_seconds));
}

}  // namespace

// A draft token passes one layer like the trunk's, and scores a part of the vocabulary.
void Workload::add_draft_head(const Stage& stage, uint64_t output_bytes, uint32_t depth) {
  const double trunk_bytes = static_cast<double>(left_of(step_bytes, output_bytes)) +
                             chosen_share(stage.memory.experts) * static_cast<double>(stage.memory.expert_bytes);
  draft_bytes = static_cast<uint64_t>(trunk_bytes / stage.layers.count +
                                      drafted_vocabulary_share * static_cast<double>(output_bytes));
  draft_depth = depth;
}

Speeds typical_speeds(const MemoryPlan& plan) {
  if (!plan.shares_host_memory) return {};
  return {.device_bytes_per_second = 35e9, .device_operations_per_second = 0.8e12};
}

uint64_t cache_bytes_at(const MemoryPlan& plan, uint32_t tokens, uint64_t loan_bytes) {
  const uint32_t pages = plan.kv_grows ? plan.kv_pages(std::min(tokens, plan.max_context)) : plan.max_kv_pages;
  return plan.bytes_of(plan.free_slots(pages, loan_bytes));
}

uint64_t ssd_bytes_at(const MemoryPlan& plan, uint32_t tokens, uint64_t loan_bytes) {
  if (!plan.reads_files && !plan.maps_experts) return 0;
  const uint64_t page_cache_bytes = left_of(plan.host_available_bytes, plan.host_bytes());
  const uint64_t ram_bytes = plan.maps_experts ? page_cache_bytes : plan.ram_expert_bytes;
  return left_of(plan.expert_bytes, ram_bytes + cache_bytes_at(plan, tokens, loan_bytes));
}

double miss_rate(double cached_share) { return 1 - interpolate(hit_rates, cached_share); }

DecodeForecast forecast_decode(const ModelPlan& plan, std::span<const Speeds> speeds) {
  const Stage& last = plan.stages.back();
  const double layer_count = last.layers.first + last.layers.count;
  DecodeForecast best;
  for (uint32_t rows = 1; rows <= 1 + plan.workloads.back().draft_depth; ++rows) {
    DecodeForecast step{.rows = rows, .tokens = (1 - std::pow(draft_acceptance, rows)) / (1 - draft_acceptance)};
    for (size_t i = 0; i < plan.stages.size(); ++i) {
      const Stage& stage = plan.stages[i];
      add_stage_to_step(step, stage.memory, plan.workloads[i], speeds[i], stage.layers.count / layer_count);
    }
    if (rows == 1 || step.tokens_per_second() > best.tokens_per_second()) best = step;
  }
  return best;
}

// Chunks follow each other through the stages, so after the first only the slowest stage counts.
double forecast_prefill_seconds(const ModelPlan& plan, std::span<const Speeds> speeds, uint32_t tokens) {
  double seconds = 0;
  for (uint32_t done = 0; done < tokens;) {
    const uint32_t rows = next_chunk_rows(plan.stages, done, tokens - done);
    double chunk = 0;
    for (size_t i = 0; i < plan.stages.size(); ++i) {
      const double own = chunk_seconds(plan.stages[i].memory, plan.workloads[i], speeds[i], done + rows, rows);
      chunk = done == 0 ? chunk + own : std::max(chunk, own);
    }
    seconds += chunk;
    done += rows;
  }
  return seconds;
}

}  // namespace strata::memory
