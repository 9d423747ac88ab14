#include "runtime/executor_pool.h"

#include <utility>

#include "support/scope_exit.h"

namespace kiln::runtime {

struct ExecutorPool::Node {
  Executor executor;
  std::atomic<bool> claimed = true;
  Node* next = nullptr;
};

ExecutorPool::~ExecutorPool() {
  for (const Node* node = first_; node != nullptr;) delete std::exchange(node, node->next);
}

ExecutorPool::Node& ExecutorPool::claim() {
  for (Node* node = first_; node != nullptr; node = node->next) {
    if (!node->claimed.exchange(true, std::memory_order_acquire)) return *node;
  }
  auto* const node = new Node{.executor = Executor(program_, code_->make_backend()), .next = first_};
  while (!first_.compare_exchange_weak(node->next, node)) {
  }
  return *node;
}

template <typename Action>
auto ExecutorPool::with_executor(const Action& action) {
  Node& node = claim();
  const ScopeExit release([&] { node.claimed.store(false, std::memory_order_release); });
  return action(node.executor);
}

std::vector<Array> ExecutorPool::run(const Feeds& feeds, StreamState& state, OutputBuffers buffers,
                                     const Stream::Review& review) {
  return with_executor([&](Executor& executor) { return executor.run(feeds, state, buffers, review); });
}

std::vector<Array> ExecutorPool::enqueue(const Feeds& feeds, StreamState& state, CudaStream stream) {
  return with_executor([&](Executor& executor) { return executor.enqueue(feeds, state, stream); });
}

std::vector<LaunchCost> ExecutorPool::profile(const Feeds& feeds, StreamState& state) {
  std::vector<LaunchCost> by_instruction(program_.instructions.size());
  with_executor([&](Executor& executor) { executor.run(feeds, state, {}, {}, by_instruction); });

  return costs_of_launches(program_, by_instruction);
}

void ExecutorPool::with_queue(FunctionRef<void(BlockQueue&)> action) {
  with_executor([&](Executor& executor) { action(executor.blocks()); });
}

}  // namespace kiln::runtime
