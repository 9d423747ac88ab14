#pragma once

#include <pthread.h>

#include <mutex>
#include <system_error>

#include "support/error.h"

namespace kiln {

/// Holds the process's one mutex for `Guarded`. A fork waits for that mutex, so that no child finds the
/// guarded work half done. The child then calls `Guarded::after_fork`.
template <typename Guarded>
class ForkSafeLock {
 public:
  ForkSafeLock() : lock_(mutex_) {
    if (kStatus != 0) fail("cannot prepare for forks: {}", std::generic_category().message(kStatus));
  }

 private:
  static void resume_in_child() {
    Guarded::after_fork();
    mutex_.unlock();
  }

  static inline std::mutex mutex_;
  /// Registered as the program starts: on first use, a fork could catch the registration itself half done.
  static inline const int kStatus =
      pthread_atfork([] { mutex_.lock(); }, [] { mutex_.unlock(); }, resume_in_child);

  std::scoped_lock<std::mutex> lock_;
};

}  // namespace kiln
