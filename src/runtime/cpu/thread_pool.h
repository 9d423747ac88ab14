#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/memory.h"

namespace kiln::runtime {

/// Work that several threads share. It must get done whichever of them turn up.
class Job {
 public:
  virtual void take_part(size_t seat) = 0;

 protected:
  ~Job() = default;
};

/// A thread that lives as long as the process. Between jobs it spins for a millisecond and then sleeps.
/// Only the thread that has borrowed it calls it.
class alignas(kAlignment) Worker {
 public:
  /// Asks the worker to call `job.take_part(seat)`, and does not wait.
  void offer(Job& job, size_t seat);

  /// Withdraws the offer, or waits for the worker to finish if it has already taken it.
  void settle();

  /// The thread's body.
  [[noreturn]] void serve();

 private:
  enum State : uint32_t { kSpinning, kAsleep, kOffered, kWorking };

  bool change_state(State from, State to);

  std::atomic<State> state_ = kSpinning;
  Job* job_ = nullptr;
  size_t seat_ = 0;
};

// The process has one pool of workers, which every model shares. A child of a fork starts with it empty.

/// Adds idle workers to `borrowed` until it has `wanted`, or none is left. The pool starts threads as
/// they are needed, up to one fewer than the cores, or to `wanted` if that is more.
void borrow_workers(std::vector<Worker*>& borrowed, size_t wanted);

/// Empties `borrowed`. The next borrower gets the same workers in the same order, with their caches warm.
void return_workers(std::vector<Worker*>& borrowed);

}  // namespace kiln::runtime
