#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/draft/draft.h"
#include "onnx/importer.h"
#include "onnx/model.h"
#include "onnx/tensor_reader.h"
#include "onnx/values/value.h"
#include "support/error.h"

namespace kiln::onnx {

/// Puts "context: " before the message of an error that `action` throws.
template <typename Action>
auto with_context(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const NeedsInputsError& error) {
    throw NeedsInputsError(fmt::format("{}: {}", context, error.what()), error.needs());
  } catch (const Error&) {
    rethrow_with_context(context);
  }
}

/// What the scopes of one model share.
struct Import {
  const ModelProto& model;
  TensorReader tensors;
  /// How many more nodes may be imported. Negative once that has run out.
  int64_t nodes_left;
  /// If set, an unsupported node is noted here, and the import goes on with what does not depend on it.
  std::vector<std::string>* faults = nullptr;
  /// How many functions, and how many subgraphs, are being imported.
  size_t call_depth = 0;
  int subgraph_depth = 0;

  /// For random operators: the options' seed, how many have been imported, and the counters of the loops
  /// round the node in hand.
  std::optional<uint64_t> seed;
  int64_t random_nodes = 0;
  std::vector<Expr> loop_steps;
};

/// The values of one graph, subgraph or function body, by name.
class GraphScope {
 public:
  /// The scope of the main graph.
  GraphScope(Import& import, GraphDraft& draft);

  GraphDraft& draft() const { return draft_; }
  Import& import() const { return import_; }
  TensorReader& tensors() const { return import_.tensors; }
  /// The opset under which to import a node. One of another domain gets the newest, since its importer may
  /// call those of ONNX's own operators.
  int64_t opset_for(const NodeProto& node) const;

  /// What messages and profiles call a node. In a function's body, the call's own label comes first.
  std::string label(const NodeProto& node) const;

  /// In a function's body, an input that the call leaves out is an undefined tensor.
  void define(std::string_view name, const Value& value);
  /// The same for an input, which takes the place of any initializer.
  void define_input(std::string_view name, const Value& value);
  Value value(std::string_view name);

  /// Imports the nodes that `outputs` depend on. The others may be of any operator.
  void import_nodes(const std::vector<ValueInfo>& outputs);

  /// Counts one more import of a node against the limit.
  void spend_node();

  /// Imports a subgraph, which sees this scope's values, and returns its outputs.
  Values import_subgraph(const GraphProto& graph, const Values& arguments, GraphDraft& draft);

 private:
  GraphScope(Import& import, const GraphProto& graph, GraphDraft& draft, GraphScope* outer,
             std::optional<int64_t> opset, std::string prefix);

  Values import_body(const Values& arguments);

  void spend_nodes(const GraphProto& graph);
  void import_node(const NodeProto& proto);
  void import_or_note(const NodeProto& proto);
  Values apply(const NodeProto& proto, const Values& inputs);
  Values call(const FunctionProto& function, const NodeProto& proto, Values arguments);

  Import& import_;
  const GraphProto& graph_;
  GraphDraft& draft_;
  GraphScope* outer_;
  std::optional<int64_t> opset_;
  std::string prefix_;
  std::unordered_map<std::string_view, EncodedTensor> initializers_;
  std::unordered_map<std::string_view, Value> values_;
  /// The outputs of nodes that were passed over.
  std::unordered_set<std::string_view> lost_;
};

}  // namespace kiln::onnx
