#include "runtime/cli/interrupt.hpp"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace strata::cli {
namespace {

// A signal handler can reach only what is static, and may call very little.
std::atomic<bool> interrupted = false;
sem_t interruption;

void handle_signals_with(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
}

void note_signal(int /*number*/) {
  handle_signals_with(SIG_DFL);
  interrupted = true;
  sem_post(&interruption);
}

}  // namespace

Interrupt::Interrupt() {
  interrupted = false;
  sem_init(&interruption, 0, 0);
  handle_signals_with(note_signal);
}

Interrupt::~Interrupt() { handle_signals_with(SIG_DFL); }

bool Interrupt::raised() const { return interrupted; }

void Interrupt::wait() const {
  while (!interrupted) sem_wait(&interruption);
}

void Interrupt::raise() const { note_signal(0); }

}  // namespace strata::cli
