#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/function_ref.h"
#include "support/memory.h"

namespace kiln::runtime {

/// Work that several threads share. It must get done whichever of them turn up.
class Job {
 public:
  virtual void take_part(size_t seat) = 0;

 protected:
  ~Job() = default;
};

/// A thread of the pool, which lives as long as the process, or one that is lent for a while. Between jobs it
/// spins for a millisecond and then sleeps. Only the thread that has borrowed it calls it.
class alignas(kAlignment) Worker {
 public:
  /// Asks the worker to call `job.take_part(seat)`, and does not wait.
  void offer(Job& job, size_t seat);

  /// Withdraws the offer, or waits for the worker to finish if it has already taken it.
  void settle();

  /// The thread's body, which ends once the worker is released.
  void serve();

  /// For a worker that has no offer.
  void release();

 private:
  enum State : uint32_t { kSpinning, kAsleep, kOffered, kWorking, kReleased };

  bool change_state(State from, State to);

  std::atomic<State> state_ = kSpinning;
  Job* job_ = nullptr;
  size_t seat_ = 0;
};

// The process has one pool of workers, which every model shares. A run that finds them all busy goes ahead
// with fewer threads. No thread is pinned to a core. A child of a fork starts with an empty pool.

/// Adds idle workers to `borrowed` until it has `wanted`, or none is left. The pool starts threads as
/// they are needed, up to one fewer than the cores, or to `wanted` if that is more.
void borrow_workers(std::vector<Worker*>& borrowed, size_t wanted);

/// Empties `borrowed`. The next borrower gets the same workers in the same order, with their caches warm.
void return_workers(std::vector<Worker*>& borrowed);

/// Calls `body(data)` on this thread and on others, `threads` in all or fewer, and waits for them all. It is
/// OpenMP's `GOMP_parallel`.
using ForkJoin = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

/// Calls `work`, whose runs take their workers from `fork_join` instead of the pool. The threads of a host
/// such as PyTorch spin after their own work, and would take the cores from the pool's.
void with_lent_threads(ForkJoin fork_join, int threads, FunctionRef<void()> work);

}  // namespace kiln::runtime
