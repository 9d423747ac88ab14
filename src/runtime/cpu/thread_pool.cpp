#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <thread>
#include <utility>

#include "runtime/cpu/features.h"
#include "support/error.h"
#include "support/os/cores.h"
#include "support/os/fork_safe_lock.h"
#include "support/os/threads.h"

namespace kiln::runtime {
namespace {

using namespace std::chrono_literals;

/// Long enough to bridge the gaps between a model's kernels, and between runs that come back to back.
constexpr auto kSpinTime = 1ms;
/// After this long a spinning thread offers its core, in case the one that it waits for needs it.
constexpr auto kYieldAfter = 20us;
constexpr int kPollsPerClockReading = 32;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns whether `done` came true within the spin time.
bool spin_until(const auto& done) {
  const auto poll = [&] {
    for (int i = 0; i < kPollsPerClockReading; ++i) {
      if (done()) return true;
      pause_briefly();
    }
    return false;
  };
  if (poll()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (!poll()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kSpinTime) return false;
    if (waited > kYieldAfter) std::this_thread::yield();
  }
  return true;
}

/// Used only under its lock.
struct Pool {
  /// A stack.
  std::vector<Worker*> idle;
  size_t started = 0;
  const size_t spare_cores = static_cast<size_t>(available_cores()) - 1;

  /// Never destroyed: other threads may still be running models while the process exits.
  static Pool& get() {
    if (instance == nullptr) instance = new Pool;
    return *instance;
  }

  /// A child has none of its parent's threads.
  static void after_fork() {
    if (instance == nullptr) return;
    instance->idle.clear();
    instance->started = 0;
  }

  static inline Pool* instance = nullptr;
};

/// Threads that a host has lent through `with_lent_threads`. It may send fewer than were asked for. A worker
/// that gets no thread never takes an offer, and the others steal its share.
struct Loan {
  FunctionRef<void()> work;
  std::vector<Worker> workers;
  std::thread::id borrower = std::this_thread::get_id();
  std::atomic<size_t> arrivals = 0;
  std::exception_ptr failure;
};

thread_local Loan* current_loan = nullptr;

void take_part_in_loan(void* data) {
  Loan& loan = *static_cast<Loan*>(data);
  if (std::this_thread::get_id() != loan.borrower) return loan.workers[loan.arrivals++].serve();
  Loan* const outer = std::exchange(current_loan, &loan);
  try {
    loan.work();
  } catch (...) {
    // No exception may pass through the lender.
    loan.failure = std::current_exception();
  }
  current_loan = outer;
  for (Worker& worker : loan.workers) worker.release();
}

Worker* start_worker() {
  auto worker = std::make_unique<Worker>();
  try {
    std::thread thread(&Worker::serve, worker.get());
    name_thread(thread, "kiln-worker");
    thread.detach();
  } catch (const std::system_error& error) {
    fail("cannot start a thread: {}\n  hint: ask for fewer threads", error.what());
  }
  return worker.release();
}

}  // namespace

bool Worker::change_state(State from, State to) {
  // Reading first leaves the cache line shared while nothing changes.
  return state_.load(std::memory_order_relaxed) == from && state_.compare_exchange_strong(from, to);
}

void Worker::offer(Job& job, size_t seat) {
  job_ = &job;
  seat_ = seat;
  if (state_.exchange(kOffered) == kAsleep) futex_wake_one(&state_);
}

void Worker::settle() {
  if (change_state(kOffered, kSpinning)) return;
  // The worker has at most the rest of a chunk to do, so this never sleeps.
  while (!spin_until([&] { return state_.load(std::memory_order_acquire) != kWorking; })) {
  }
}

void Worker::serve() {
  while (true) {
    if (spin_until([&] { return change_state(kOffered, kWorking) || state_ == kReleased; })) {
      if (state_ == kReleased) return;
      job_->take_part(seat_);
      state_.store(kSpinning, std::memory_order_release);
    } else if (change_state(kSpinning, kAsleep)) {
      while (state_ == kAsleep) futex_wait(&state_, kAsleep);
    }
  }
}

void Worker::release() {
  if (state_.exchange(kReleased) == kAsleep) futex_wake_one(&state_);
}

void borrow_workers(std::vector<Worker*>& borrowed, size_t wanted) {
  if (borrowed.size() >= wanted) return;
  if (current_loan != nullptr) {
    std::vector<Worker>& lent = current_loan->workers;
    while (borrowed.size() < std::min(wanted, lent.size())) borrowed.push_back(&lent[borrowed.size()]);
    return;
  }
  const ForkSafeLock<Pool> lock;
  auto& [idle, started, spare_cores] = Pool::get();
  for (; borrowed.size() < wanted && !idle.empty(); idle.pop_back()) borrowed.push_back(idle.back());
  for (; borrowed.size() < wanted && started < std::max(wanted, spare_cores); ++started) {
    idle.reserve(started + 1);  // So that returning a worker cannot fail.
    borrowed.push_back(start_worker());
  }
}

void return_workers(std::vector<Worker*>& borrowed) {
  if (borrowed.empty() || current_loan != nullptr) return borrowed.clear();
  const ForkSafeLock<Pool> lock;
  std::vector<Worker*>& idle = Pool::get().idle;
  idle.insert(idle.end(), borrowed.rbegin(), borrowed.rend());
  borrowed.clear();
}

void with_lent_threads(ForkJoin fork_join, int threads, FunctionRef<void()> work) {
  Loan loan{work, std::vector<Worker>(static_cast<size_t>(threads - 1))};
  fork_join(take_part_in_loan, &loan, static_cast<unsigned>(threads), 0);
  if (loan.failure) std::rethrow_exception(loan.failure);
}

}  // namespace kiln::runtime
