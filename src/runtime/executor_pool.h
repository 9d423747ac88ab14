#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "runtime/executor.h"

namespace kiln::runtime {

/// Gives each of a model's callers an executor, and so an arena, of its own. There are as many as have
/// ever run at once. It takes no lock, so a fork cannot leave one held.
class ExecutorPool {
 public:
  /// `program` and `entries`, the code of its kernels, must outlive the pool.
  ExecutorPool(const Program& program, std::span<const KernelEntry> entries, int threads)
      : program_(program), entries_(entries), threads_(threads) {}
  ExecutorPool(const ExecutorPool&) = delete;
  ExecutorPool& operator=(const ExecutorPool&) = delete;
  ~ExecutorPool();

  /// `Executor::run`, from any thread.
  std::vector<Array> run(const Feeds& feeds, std::span<LaunchCost> costs = {});

 private:
  struct Node;
  Node& claim();

  const Program& program_;
  const std::span<const KernelEntry> entries_;
  const int threads_;
  std::atomic<Node*> first_ = nullptr;
};

}  // namespace kiln::runtime
