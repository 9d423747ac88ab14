#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "runtime/executor.h"
#include "support/function_ref.h"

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

  // Any thread may call these.
  std::vector<Array> run(const Feeds& feeds, StreamState& state, OutputBuffers buffers,
                         const Stream::Review& review = {});
  std::vector<Array> enqueue(const Feeds& feeds, StreamState& state, CudaStream stream);
  /// Runs once, and returns a cost for each launch.
  std::vector<LaunchCost> profile(const Feeds& feeds, StreamState& state);
  void with_queue(FunctionRef<void(BlockQueue&)> action);

 private:
  struct Node;
  Node& claim();
  template <typename Action>
  auto with_executor(const Action& action);

  const Program& program_;
  const std::unique_ptr<LoadedCode> code_;
  std::atomic<Node*> first_ = nullptr;
};

}  // namespace kiln::runtime
