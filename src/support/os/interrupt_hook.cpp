#include "support/os/interrupt_hook.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

namespace kiln {
namespace {

std::atomic<void (*)()> hook = nullptr;

/// The process dies of the signal, so that a shell's loop stops too.
void tidy_and_die(int number) {
  hook.load()();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void on_interrupt(void (*tidy)()) {
  hook = tidy;
  for (const int number : {SIGINT, SIGTERM}) {
    if (std::signal(number, tidy_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace kiln
