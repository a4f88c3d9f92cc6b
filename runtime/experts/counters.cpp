#include "runtime/experts/counters.hpp"

#include <algorithm>

namespace strata::experts {

Counters& Counters::operator+=(const Counters& other) {
  for (const auto pass : {&Counters::decode, &Counters::prompt}) {
    for (const auto count : {&Uses::vram, &Uses::ram, &Uses::file, &Uses::on_cpu, &Uses::on_helper, &Uses::skipped}) {
      this->*pass.*count += other.*pass.*count;
    }
  }
  for (const auto count :
       {&Counters::file_read_bytes, &Counters::ram_moves_from_stage, &Counters::ram_moves_from_file,
        &Counters::fetched_bytes, &Counters::streamed_bytes, &Counters::promoted_bytes, &Counters::written_back_bytes,
        &Counters::guessed_reads, &Counters::right_guesses, &Counters::prefetches, &Counters::right_prefetches,
        &Counters::prefetched_bytes, &Counters::cpu_bytes}) {
    this->*count += other.*count;
  }
  for (const auto seconds :
       {&Counters::device_wait_seconds, &Counters::placing_seconds, &Counters::cpu_seconds,
        &Counters::file_wait_seconds, &Counters::prompt_link_wait_seconds, &Counters::prompt_device_wait_seconds,
        &Counters::prompt_cpu_seconds, &Counters::prompt_file_wait_seconds}) {
    this->*seconds += other.*seconds;
  }
  steps = std::max(steps, other.steps);
  chunks = std::max(chunks, other.chunks);
  link_bytes_per_second = std::max(link_bytes_per_second, other.link_bytes_per_second);
  return *this;
}

}  // namespace strata::experts
