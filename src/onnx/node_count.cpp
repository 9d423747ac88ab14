#include "onnx/node_count.h"

#include <unordered_map>

#include "onnx/functions.h"
#include "onnx/operators.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::onnx {
namespace {

class NodeCounter {
 public:
  explicit NodeCounter(const ModelProto& model) : model_(model) {}

  int64_t count(const GraphProto& graph) {
    int64_t total = 0;
    for (const NodeProto& node : graph.nodes) {
      const FunctionProto* function = find_importer(node) == nullptr ? find_function(model_, node) : nullptr;
      total += 1 + (function != nullptr ? count(*function) : 0);
      for (const GraphProto* subgraph : subgraphs_of(node)) total += count(*subgraph);
      if (total > limits::kNodes) {
        fail<UnsupportedError>("the model has more than {} nodes, with each call's counted", limits::kNodes);
      }
    }
    return total;
  }

 private:
  int64_t count(const FunctionProto& function) {
    if (counts_.contains(&function)) return counts_.at(&function);
    if (contains(calls_, &function)) fail("the function '{}' calls itself", function.name);
    if (calls_.size() == limits::kCallDepth) {
      fail<UnsupportedError>("calls nest more than {} deep", limits::kCallDepth);
    }
    calls_.push_back(&function);
    const int64_t total = count(function.body);
    calls_.pop_back();
    return counts_[&function] = total;
  }

  const ModelProto& model_;
  std::vector<const FunctionProto*> calls_;
  std::unordered_map<const FunctionProto*, int64_t> counts_;
};

}  // namespace

int64_t count_nodes(const ModelProto& model) { return NodeCounter(model).count(model.graph); }

}  // namespace kiln::onnx
