#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "support/os/cores.h"

namespace kiln {

/// `job(0)` to `job(count - 1)`, on every core. If any throw, the error of the first one is thrown again.
template <typename Job>
void run_in_parallel(size_t count, const Job& job) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        job(i);
      } catch (...) {
        errors[i] = std::current_exception();
        next = count;
      }
    }
  };
  {
    // Counting the cores reads files, so a single job skips that. The helpers are joined at the end of this
    // scope.
    std::vector<std::jthread> helpers(count > 1 ? std::min<size_t>(count, available_cores()) - 1 : 0);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// The same, for jobs that have results.
template <typename Job>
auto map_in_parallel(size_t count, const Job& job) {
  std::vector<decltype(job(0))> results(count);
  run_in_parallel(count, [&](size_t i) { results[i] = job(i); });
  return results;
}

}  // namespace kiln
