#pragma once

#include <mutex>
#include <system_error>

#include "support/error.h"
#include "support/os/fork_hooks.h"

namespace kiln {

/// Holds the process's one mutex for `Guarded`. A fork waits for that mutex, so that no child finds the
/// guarded work half done. The child then calls `Guarded::after_fork`, if there is one.
template <typename Guarded>
class ForkSafeLock {
 public:
  ForkSafeLock() : lock_(mutex_) {
    if (kStatus != std::errc()) fail("cannot prepare for forks: {}", std::make_error_code(kStatus).message());
  }

 private:
  static void resume_in_child() {
    if constexpr (requires { Guarded::after_fork(); }) Guarded::after_fork();
    mutex_.unlock();
  }

  static inline std::mutex mutex_;
  /// Registered as the program starts: on first use, a fork could catch the registration itself half done.
  static inline const std::errc kStatus = on_fork(
      {.before = [] { mutex_.lock(); }, .in_parent = [] { mutex_.unlock(); }, .in_child = resume_in_child});

  std::scoped_lock<std::mutex> lock_;
};

}  // namespace kiln
