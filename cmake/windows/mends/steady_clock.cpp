// This libstdc++'s steady_clock is the time of day, which Windows sets now and then. A step back would stall a wait for
// a point in time, and a step forward would end a deadline.
#include <windows.h>

#include <chrono>

std::chrono::steady_clock::time_point steady_now() noexcept asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");

std::chrono::steady_clock::time_point steady_now() noexcept {
  LARGE_INTEGER ticks{};
  LARGE_INTEGER per_second{};
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&per_second);
  const std::chrono::seconds whole(ticks.QuadPart / per_second.QuadPart);
  const std::chrono::nanoseconds rest(ticks.QuadPart % per_second.QuadPart * std::nano::den / per_second.QuadPart);
  return std::chrono::steady_clock::time_point(whole + rest);
}
