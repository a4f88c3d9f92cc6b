#include "runtime/cli/interrupt.hpp"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace strata::cli {
namespace {

// A signal handler can reach only what is static, and may call very little.
std::atomic<bool> interrupted = false;
std::atomic<bool> told_to_terminate = false;
sem_t interruption;

void handle_signals_with(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
}

void note_signal(int number) {
  handle_signals_with(SIG_DFL);
  if (number == SIGTERM) told_to_terminate = true;
  interrupted = true;
  sem_post(&interruption);
}

}  // namespace

Interrupt::Interrupt() {
  told_to_terminate = false;
  sem_init(&interruption, 0, 0);
  forget();
}

Interrupt::~Interrupt() { handle_signals_with(SIG_DFL); }

bool Interrupt::raised() const { return interrupted; }

bool Interrupt::terminated() const { return told_to_terminate; }

void Interrupt::wait() const {
  while (!interrupted) sem_wait(&interruption);
}

void Interrupt::raise() const { note_signal(0); }

void Interrupt::forget() const {
  interrupted = false;
  handle_signals_with(note_signal);
}

}  // namespace strata::cli
