#include "onnx/scope.h"

#include "onnx/functions.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/refusals.h"
#include "ops/check.h"
#include "support/containers.h"
#include "support/error_kinds.h"
#include "support/limits.h"
#include "support/progress.h"
#include "support/scope_exit.h"

namespace kiln::onnx {
namespace {

/// While faults are being listed: the node depends on one that is listed already.
class PassedOver : public std::exception {};

/// The outputs that the node gives a name, in order.
Values named_outputs(const NodeProto& proto, const Values& outputs) {
  Values named;
  for (size_t i = 0; i < proto.outputs.size(); ++i) {
    if (proto.outputs[i].empty()) continue;
    if (i >= outputs.size()) fail<UnsupportedError>("output {} ('{}') is not supported", i, proto.outputs[i]);
    named.push_back(outputs[i]);
  }
  return named;
}

[[noreturn]] void ask_for_shapes(const ops::OpenSizeError& error, const std::vector<Buffer>& inputs) {
  const auto names = map(inputs, [](const Buffer& input) { return input.name(); });
  const auto flags = map(inputs, [](const Buffer& input) {
    const auto example = map(input.shape(), [](const Expr& extent) { return extent.as_int().value_or(8); });
    return fmt::format("--shape {}={}", input.name(), fmt::join(example, "x"));
  });
  throw NeedsInputsError(
      printable(fmt::format("{}, but depends on the shape of input '{}'\n  hint: give that as in {}; in "
                            "Python and C++, the option is 'shapes'",
                            error.what(), fmt::join(names, "' and input '"), fmt::join(flags, " ")),
                Newlines::Keep),
      {.shapes = names});
}

}  // namespace

GraphScope::GraphScope(Import& import, GraphDraft& draft)
    : GraphScope(import, import.model.graph, draft, nullptr, import.model.opset, "") {}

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

int64_t GraphScope::opset_for(const NodeProto& node) const {
  if (!node.domain.empty()) return kNewestOpset;
  if (!opset_) fail<MalformedModelError>("the model does not say which version of ONNX's operators it uses");
  check_opset(*opset_);
  return *opset_;
}

std::string GraphScope::label(const NodeProto& node) const { return prefix_ + label_of(node); }

void GraphScope::define(std::string_view name, const Value& value) {
  if (initializers_.contains(name) || !values_.emplace(name, value).second) {
    fail<MalformedModelError>("'{}' is defined twice", name);
  }
}

void GraphScope::define_input(std::string_view name, const Value& value) {
  initializers_.erase(name);
  define(name, value);
}

// An initializer is decoded when it is first read, so one that nothing reads may be of any type.
Value GraphScope::value(std::string_view name) {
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

void GraphScope::import_nodes(const std::vector<ValueInfo>& outputs) {
  for (const NodeProto* node : live_nodes(graph_.nodes, outputs)) {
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
  const bool is_operator = find_importer(proto) != nullptr;
  const FunctionProto* function = is_operator ? nullptr : find_function(import_.model, proto);
  if (!is_operator && function == nullptr) {
    if (import_.faults == nullptr) refuse_unknown(import_.model, proto);
    append_unique(*import_.faults, describe_unknown(proto));
    throw PassedOver();
  }
  with_context(describe_node(label(proto), proto), [&] {
    const Values inputs =
        map(proto.inputs, [&](std::string_view name) { return name.empty() ? Value() : value(name); });
    const Values outputs =
        is_operator ? apply(proto, inputs) : named_outputs(proto, call(*function, proto, inputs));
    auto next = outputs.begin();
    for (const std::string_view name : proto.outputs) {
      if (!name.empty()) define(name, *next++);
    }
  });
}

Values GraphScope::apply(const NodeProto& proto, const Values& inputs) {
  Node node(proto, inputs, *this);
  const ops::DeferredChecks checks([&](const Expr& condition, const Message& message) {
    node.draft().require({condition, Message("{}: {}", node.description(), message)});
  });
  try {
    return node.in_every_case([&] {
      const Outputs outputs = (*find_importer(proto))(node);
      node.check_all_used();
      return named_outputs(proto, outputs);
    });
  } catch (const ops::OpenSizeError& error) {
    const std::vector<Buffer> deciding = draft_.inputs_deciding(error.size());
    if (deciding.empty()) fail<UnsupportedError>("{}, but is known only at run time", error.what());
    ask_for_shapes(error, deciding);
  }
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

Values GraphScope::import_body(const Values& arguments) {
  const std::vector<ValueInfo> inputs = fed_inputs(graph_);
  if (inputs.size() != arguments.size()) {
    fail<MalformedModelError>("its body takes {} inputs, but is given {}", inputs.size(), arguments.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) define(inputs[i].name, arguments[i]);
  import_nodes(graph_.outputs);
  return map(graph_.outputs, [&](const ValueInfo& output) {
    Value result = value(output.name);
    if (result.is_left_out()) {
      fail<MalformedModelError>("its output '{}' is an input that is left out", output.name);
    }
    return result;
  });
}

Values GraphScope::import_subgraph(const GraphProto& graph, const Values& arguments, GraphDraft& draft) {
  const ScopeExit leave([&] { --import_.subgraph_depth; });
  check_subgraph_depth(++import_.subgraph_depth);
  return GraphScope(import_, graph, draft, this, opset_, prefix_).import_body(arguments);
}

Values GraphScope::call(const FunctionProto& function, const NodeProto& proto, Values arguments) {
  spend_node();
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
