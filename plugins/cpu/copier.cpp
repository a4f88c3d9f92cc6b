#include "plugins/cpu/copier.hpp"

#include <algorithm>
#include <chrono>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace strata::cpu {
namespace {

// Each period ends with a trial of the other stores, which is long enough for the caches to settle.
constexpr uint32_t period_copies = 1024;
constexpr uint32_t trial_copies = 32;
// Whoever reads after non-temporal stores has to go to RAM, which a copy's own time does not show.
constexpr double least_non_temporal_speedup = 1.2;

constexpr size_t line_run_bytes = most_streams * cache_line_bytes;

// `to` begins a cache line, and the size is a multiple of `line_run_bytes`.
void copy_past_caches(std::span<std::byte> to, std::span<const std::byte> from) {
#ifdef __x86_64__
  const size_t stream_bytes = to.size() / most_streams;
  for (size_t done = 0; done < stream_bytes; done += cache_line_bytes) {
    for (size_t line = done; line < to.size(); line += stream_bytes) {
      __builtin_prefetch(&from[std::min(line + stream_ahead_bytes, from.size() - 1)], 0, 2);
      for (size_t at = line; at < line + cache_line_bytes; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(&to[at]),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[at])));
      }
    }
  }
  _mm_sfence();
#else
  std::ranges::copy(from, to.begin());
#endif
}

}  // namespace

void copy_with(Stores stores, std::span<std::byte> to, std::span<const std::byte> from) {
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(to.data()) % cache_line_bytes, to.size());
  const size_t body = stores == Stores::cached ? 0 : (to.size() - head) / line_run_bytes * line_run_bytes;
  std::ranges::copy(from.first(head), to.begin());
  if (body > 0) copy_past_caches(to.subspan(head, body), from.subspan(head, body));
  std::ranges::copy(from.subspan(head + body), to.subspan(head + body).begin());
}

Stores StoreRecord::next() const {
  if (copies_ < period_copies - trial_copies) return favourite_;
  return favourite_ == Stores::cached ? Stores::non_temporal : Stores::cached;
}

void StoreRecord::add(double seconds_per_byte) {
  // A thread that was preempted once says little about the next time.
  double& estimate = seconds_per_byte_.at(static_cast<size_t>(next()));
  estimate += estimate == 0 ? seconds_per_byte : (std::min(seconds_per_byte, 2 * estimate) - estimate) / 8;
  if (++copies_ < period_copies) return;
  copies_ = 0;
  const auto [cached, non_temporal] = seconds_per_byte_;
  favourite_ = non_temporal * least_non_temporal_speedup < cached ? Stores::non_temporal : Stores::cached;
}

void Copier::copy(std::span<std::byte> to, std::span<const std::byte> from) {
  constexpr size_t page_bytes = 4096;
  constexpr size_t page_cycles = 1000;
  constexpr size_t least_shared_bytes = size_t{256} << 10;
  if (to.size() < least_shared_bytes) {
    std::ranges::copy(from, to.begin());
    return;
  }
  const Stores stores = record_.next();
  const auto start = std::chrono::steady_clock::now();
  pool_.share((to.size() + page_bytes - 1) / page_bytes, page_cycles, [&](Share pages) {
    const size_t begin = std::min(pages.first * page_bytes, to.size());
    const size_t bytes = std::min(pages.end * page_bytes, to.size()) - begin;
    copy_with(stores, to.subspan(begin, bytes), from.subspan(begin, bytes));
  });
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  record_.add(taken.count() / static_cast<double>(to.size()));
}

}  // namespace strata::cpu
