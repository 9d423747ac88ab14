#include "onnx/scope.h"

#include "onnx/functions.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "ops/check.h"
#include "support/containers.h"
#include "support/error_kinds.h"
#include "support/limits.h"
#include "support/progress.h"
#include "support/scope_exit.h"

namespace kiln::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

/// While faults are being listed: the node depends on one that is listed already.
class PassedOver : public std::exception {};

}  // namespace

GraphScope::GraphScope(Import& import, GraphDraft& draft)
    : GraphScope(import, import.model.graph, draft, nullptr, import.model.opset, "") {
  // A model that only calls functions needs no version of its own.
  if (opset_ || import.model.functions.empty()) opset();
}

GraphScope::GraphScope(Import& import, const GraphProto& graph, GraphDraft& draft, GraphScope* outer,
                       std::optional<int64_t> opset, std::string prefix)
    : import_(import),
      graph_(graph),
      draft_(draft),
      outer_(outer),
      opset_(opset),
      prefix_(std::move(prefix)) {
  for (const auto& [name, tensor] : graph.initializers) {
    if (!initializers_.emplace(name, tensor).second) fail<MalformedModelError>("'{}' is defined twice", name);
  }
}

int64_t GraphScope::opset() const {
  if (!opset_) fail<MalformedModelError>("the model does not say which version of ONNX's operators it uses");
  if (*opset_ < kOldestOpset || *opset_ > kNewestOpset) {
    fail<UnsupportedError>("opset {} is not supported, only {} to {}", *opset_, kOldestOpset, kNewestOpset);
  }
  return *opset_;
}

std::string GraphScope::label(const NodeProto& node) const { return prefix_ + label_of(node); }

void GraphScope::define(std::string_view name, const Tensor& value) {
  if (initializers_.contains(name) || !values_.emplace(name, value).second) {
    fail<MalformedModelError>("'{}' is defined twice", name);
  }
}

// An initializer is decoded when it is first read, so one that nothing reads may be of any type.
Tensor GraphScope::value(std::string_view name) {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  if (lost_.contains(name)) throw PassedOver();
  const auto initializer = initializers_.find(name);
  if (initializer == initializers_.end()) {
    if (outer_ == nullptr) fail<MalformedModelError>("nothing defines '{}'", name);
    return outer_->value(name);
  }
  Array data = with_context(fmt::format("initializer '{}'", name),
                            [&] { return tensors().read(initializer->second); });
  return values_[name] = draft_.constant(std::string(name), std::move(data));
}

void GraphScope::import_nodes() {
  for (const NodeProto* node : execution_order(graph_.nodes)) {
    import_.faults != nullptr ? import_or_note(*node) : import_node(*node);
  }
}

void GraphScope::spend_node() {
  if (--import_.nodes_left >= 0) return;
  fail<UnsupportedError>(
      "its loops, branches and calls nest so that their bodies are imported too many times");
}

/// A graph that is passed down through calls may be used twice in each, and so double at every level.
void GraphScope::spend_nodes(const GraphProto& graph) {
  for (const NodeProto& node : graph.nodes) {
    spend_node();
    for (const GraphProto* subgraph : subgraphs_of(node)) spend_nodes(*subgraph);
  }
}

void GraphScope::import_node(const NodeProto& proto) {
  check_in();
  spend_node();
  const std::string context = describe_node(label(proto), proto);
  with_context(context, [&] {
    const auto inputs =
        map(proto.inputs, [&](std::string_view name) { return name.empty() ? Tensor() : value(name); });
    if (const OperatorImporter* importer = find_importer(proto)) {
      Node node(proto, inputs, *this);
      const ops::DeferredChecks checks([&](const Expr& condition, const Message& message) {
        node.draft().require({condition, Message("{}: {}", context, message)});
      });
      const Outputs outputs = (*importer)(node);
      node.check_all_used();
      define_outputs(proto, outputs);
    } else if (const FunctionProto* function = find_function(import_.model, proto)) {
      define_outputs(proto, call(*function, proto, inputs));
    } else {
      throw PassedOver();
    }
  });
}

void GraphScope::import_or_note(const NodeProto& proto) {
  const auto pass_over = [&] { lost_.insert(proto.outputs.begin(), proto.outputs.end()); };
  try {
    import_node(proto);
  } catch (const PassedOver&) {
    pass_over();
  } catch (const NeedsInputsError&) {
    pass_over();
  } catch (const UnsupportedError& error) {
    if (import_.nodes_left < 0) throw;
    append_unique(*import_.faults, std::string(error.what()));
    pass_over();
  }
}

void GraphScope::define_outputs(const NodeProto& proto, const std::vector<Tensor>& outputs) {
  std::vector<std::string_view> names;
  std::vector<Tensor> results;
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    if (proto.outputs[i].empty()) continue;
    if (i >= outputs.size()) fail<UnsupportedError>("output {} ('{}') is not supported", i, proto.outputs[i]);
    names.push_back(proto.outputs[i]);
    results.push_back(outputs[i]);
  }
  const std::vector<Tensor> added = draft_.add(results, label(proto));
  for (size_t i = 0; i < names.size(); ++i) define(names[i], added[i]);
}

std::vector<Tensor> GraphScope::import_body(const std::vector<Tensor>& arguments) {
  const std::vector<ValueInfo> inputs = fed_inputs(graph_);
  if (inputs.size() != arguments.size()) {
    fail<MalformedModelError>("its body takes {} inputs, but is given {}", inputs.size(), arguments.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i].name, arguments[i]);
  import_nodes();
  return map(graph_.outputs, [&](const ValueInfo& output) {
    Tensor result = value(output.name);
    if (!result.defined()) {
      fail<MalformedModelError>("its output '{}' is an input that is left out", output.name);
    }
    return result;
  });
}

std::vector<Tensor> GraphScope::import_subgraph(const GraphProto& graph, const std::vector<Tensor>& arguments,
                                                GraphDraft& draft) {
  const ScopeExit leave([&] { --import_.subgraph_depth; });
  check_subgraph_depth(++import_.subgraph_depth);
  return GraphScope(import_, graph, draft, this, opset_, prefix_).import_body(arguments);
}

std::vector<Tensor> GraphScope::call(const FunctionProto& function, const NodeProto& proto,
                                     std::vector<Tensor> arguments) {
  if (import_.call_depth == limits::kCallDepth) {
    fail<UnsupportedError>("calls nest more than {} deep", limits::kCallDepth);
  }
  if (proto.outputs.size() > function.body.outputs.size()) {
    fail<MalformedModelError>("the function has {} outputs, not {}", function.body.outputs.size(),
                              proto.outputs.size());
  }
  ++import_.call_depth;
  const ScopeExit leave([&] { --import_.call_depth; });
  arguments.resize(std::max(arguments.size(), function.body.inputs.size()));
  const GraphProto body = bind_attributes(function, proto);
  spend_nodes(body);
  return GraphScope(import_, body, draft_, nullptr, function.opset ? function.opset : opset_,
                    label(proto) + "/")
      .import_body(arguments);
}

}  // namespace kiln::onnx
