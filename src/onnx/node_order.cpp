#include "onnx/node_order.h"

#include <unordered_map>

#include "support/error.h"

namespace kiln::onnx {

std::string label_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name);
}

std::vector<const NodeProto*> execution_order(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view output : nodes[i].outputs) {
      if (!output.empty()) producers.emplace(output, i);
    }
  }

  // Depth first, on a stack of its own: a chain may be longer than the call stack allows.
  struct Visit {
    size_t node;
    size_t next_input = 0;
  };
  enum class State : uint8_t { Unseen, Open, Placed };
  std::vector<State> states(nodes.size(), State::Unseen);
  std::vector<Visit> path;
  const auto visit = [&](size_t node) {
    if (states[node] == State::Open) fail("node '{}' depends on its own output", label_of(nodes[node]));
    if (states[node] == State::Placed) return;
    states[node] = State::Open;
    path.push_back({node});
  };

  std::vector<const NodeProto*> order;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (visit(root); !path.empty();) {
      Visit& current = path.back();
      const NodeProto& node = nodes[current.node];
      if (current.next_input == node.inputs.size()) {
        states[current.node] = State::Placed;
        order.push_back(&node);
        path.pop_back();
      } else if (const auto producer = producers.find(node.inputs[current.next_input++]);
                 producer != producers.end()) {
        visit(producer->second);
      }
    }
  }
  return order;
}

}  // namespace kiln::onnx
