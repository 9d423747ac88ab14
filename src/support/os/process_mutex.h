#pragma once

#include <atomic>

#include "support/os/ids.h"

namespace kiln {

/// A mutex that the child of a fork finds free, whichever thread held it, because it counts as held only
/// under the current process's id. It suits work that can safely begin again.
class ProcessMutex {
 public:
  void lock() {
    const ProcessId self = process_id();
    while (holder_.exchange(self) == self) holder_.wait(self);
  }

  void unlock() {
    holder_ = 0;
    holder_.notify_all();
  }

 private:
  std::atomic<ProcessId> holder_ = 0;
};

}  // namespace kiln
