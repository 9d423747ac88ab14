// The memory of outputs that stay on the device.
//
// Allocating can take longer than a small model does, and freeing waits for the whole device, so a block that
// its caller has let go serves a later run. The caller may have queued reads of it first. So letting go
// records an event on each stream that is known to use the block, and the later run waits for those, on the
// device.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cuda/queue.h"

namespace kiln::runtime::cuda {

struct OutputBlock;

/// The blocks of one output of one executor. Those on loan may outlive it, and come back on any thread.
class OutputPool : public std::enable_shared_from_this<OutputPool> {
 public:
  OutputPool();
  ~OutputPool();

  /// A block that the run in progress may write. It comes back when the last copy of the pointer goes.
  std::shared_ptr<const Memory> lend(Queue& queue, int64_t bytes);

 private:
  std::unique_ptr<OutputBlock> take_idle(int64_t bytes);
  void take_back(std::unique_ptr<OutputBlock> block);

  /// The largest block so far.
  int64_t capacity_ = 0;
  std::mutex mutex_;
  /// The last to come back is last.
  std::vector<std::unique_ptr<OutputBlock>> idle_;
};

/// The run that writes `array`, if that is an output on loan, or a part of one.
RunEnd writer_of(const Array& array);

}  // namespace kiln::runtime::cuda
