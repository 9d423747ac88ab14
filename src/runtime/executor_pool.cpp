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

std::vector<Array> ExecutorPool::run(const Feeds& feeds, OutputBuffers buffers, std::span<LaunchCost> costs) {
  Node& node = claim();
  const ScopeExit release([&] { node.claimed.store(false, std::memory_order_release); });
  return node.executor.run(feeds, buffers, costs);
}

}  // namespace kiln::runtime
