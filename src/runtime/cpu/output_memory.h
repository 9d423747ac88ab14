#pragma once

#include <cstddef>
#include <memory>

namespace kiln::runtime {

/// Memory for one output, run after run. Fresh pages cost more than filling them does, so the block that the
/// caller dropped last serves again. Blocks may outlive this, and be dropped on any thread.
class OutputMemory {
 public:
  OutputMemory();

  std::shared_ptr<std::byte> take(size_t bytes);

 private:
  class Idle;
  std::shared_ptr<Idle> idle_;
};

}  // namespace kiln::runtime
