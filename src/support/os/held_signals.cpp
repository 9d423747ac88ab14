#include "support/os/held_signals.h"

#include <pthread.h>

#include <csignal>
#include <cstring>

namespace kiln {

HeldSignals::HeldSignals() {
  sigset_t held;
  sigemptyset(&held);
  for (const int number : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&held, number);
  sigset_t usual{};
  pthread_sigmask(SIG_BLOCK, &held, &usual);
  static_assert(sizeof(usual) <= sizeof(usual_));
  std::memcpy(usual_.data(), &usual, sizeof(usual));
}

HeldSignals::~HeldSignals() {
  sigset_t usual;
  std::memcpy(&usual, usual_.data(), sizeof(usual));
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
}

}  // namespace kiln
