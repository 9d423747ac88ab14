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
  /// Loads the code of `program`, which must outlive the pool.
  ExecutorPool(const Program& program, int threads) : program_(program), code_(load_code(program, threads)) {}
  ExecutorPool(const ExecutorPool&) = delete;
  ExecutorPool& operator=(const ExecutorPool&) = delete;
  ~ExecutorPool();

  /// `Executor::run`, from any thread.
  std::vector<Array> run(const Feeds& feeds, OutputBuffers buffers, std::span<LaunchCost> costs = {});

 private:
  struct Node;
  Node& claim();

  const Program& program_;
  const std::unique_ptr<LoadedCode> code_;
  std::atomic<Node*> first_ = nullptr;
};

}  // namespace kiln::runtime
