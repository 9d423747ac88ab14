#pragma once

#include <span>

#include "runtime/cuda/queue.h"

namespace kiln::runtime::cuda {

/// Carries one input or output between the caller's host memory and the device, through pinned memory that
/// only grows. A copy of pageable memory would hold the host up until the stream had reached it.
class Staging {
 public:
  /// `from` may change once this returns, unless the run will be waited for.
  void upload(const Queue& queue, Address to, std::span<const std::byte> from);

  /// Queues the copy. `to` has the bytes after a wait for the queue, and then `deliver`.
  void download(const Queue& queue, std::span<std::byte> to, Address from);
  void deliver();
  void cancel() noexcept { undelivered_ = {}; }

 private:
  PinnedMemory pinned_;
  RunEnd last_upload_;
  std::span<std::byte> undelivered_;
};

}  // namespace kiln::runtime::cuda
