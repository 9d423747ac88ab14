#include "onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

#include "support/containers.h"
#include "support/error.h"
#include "support/error_kinds.h"

namespace kiln::onnx {

std::string label_of(const NodeProto& node) {
  return std::string(node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name);
}

std::string operator_of(const NodeProto& node) {
  return fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
}

std::vector<std::string_view> names_read(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const GraphProto* graph : subgraphs_of(node)) {
    std::unordered_set<std::string_view> own;
    for (const ValueInfo& input : graph->inputs) own.insert(input.name);
    for (const Initializer& initializer : graph->initializers) own.insert(initializer.name);
    std::vector<std::string_view> read = map(graph->outputs, &ValueInfo::name);
    for (const NodeProto& inner : graph->nodes) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      append(read, names_read(inner));
    }
    append(names, filter(read, [&](std::string_view name) { return !own.contains(name); }));
  }
  return names;
}

namespace {

std::vector<const NodeProto*> execution_order(const std::vector<NodeProto>& nodes) {
  const auto reads = map(nodes, names_read);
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
    if (states[node] == State::Open)
      fail<MalformedModelError>("node '{}' depends on its own output", label_of(nodes[node]));
    if (states[node] == State::Placed) return;
    states[node] = State::Open;
    path.push_back({node});
  };

  std::vector<const NodeProto*> order;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (visit(root); !path.empty();) {
      Visit& current = path.back();
      const NodeProto& node = nodes[current.node];
      if (current.next_input == reads[current.node].size()) {
        states[current.node] = State::Placed;
        order.push_back(&node);
        path.pop_back();
      } else if (const auto producer = producers.find(reads[current.node][current.next_input++]);
                 producer != producers.end()) {
        visit(producer->second);
      }
    }
  }
  return order;
}

}  // namespace

std::vector<const NodeProto*> live_nodes(const std::vector<NodeProto>& nodes,
                                         const std::vector<ValueInfo>& outputs) {
  std::unordered_set<std::string_view> needed;
  for (const ValueInfo& output : outputs) needed.insert(output.name);
  const auto is_needed = [&](std::string_view name) { return !name.empty() && needed.contains(name); };
  std::vector<const NodeProto*> order = execution_order(nodes);
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    if (std::ranges::none_of((*node)->outputs, is_needed)) {
      *node = nullptr;
    } else {
      for (const std::string_view name : names_read(**node)) needed.insert(name);
    }
  }
  std::erase(order, nullptr);
  return order;
}

}  // namespace kiln::onnx
