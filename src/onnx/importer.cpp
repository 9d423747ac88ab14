#include "onnx/importer.h"

#include <set>

#include "onnx/functions.h"
#include "onnx/input_shapes.h"
#include "onnx/input_values.h"
#include "onnx/node_count.h"
#include "onnx/node_order.h"
#include "onnx/operators.h"
#include "onnx/scope.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::onnx {
namespace {

/// The nodes whose operators are unknown, in the graph, its subgraphs and the functions that it calls.
std::vector<const NodeProto*> unknown_nodes(const ModelProto& model) {
  std::vector<const NodeProto*> unknown;
  std::vector<const GraphProto*> graphs = {&model.graph};
  std::set<const FunctionProto*> called;
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const NodeProto& node : graphs[i]->nodes) {
      append(graphs, subgraphs_of(node));
      if (find_importer(node) != nullptr) continue;
      if (const FunctionProto* function = find_function(model, node)) {
        if (called.insert(function).second) graphs.push_back(&function->body);
      } else {
        unknown.push_back(&node);
      }
    }
  }
  return unknown;
}

void check_operators(const ModelProto& model) {
  std::map<std::string, std::vector<const NodeProto*>> unsupported;
  for (const NodeProto* node : unknown_nodes(model)) unsupported[operator_of(*node)].push_back(node);
  if (unsupported.empty()) return;
  const auto descriptions = map(unsupported, [](const auto& entry) {
    const auto& [name, uses] = entry;
    const std::string others = uses.size() > 1 ? fmt::format(" and {} more", uses.size() - 1) : "";
    return fmt::format("{} (node '{}'{})", name, label_of(*uses.front()), others);
  });
  fail<UnsupportedError>("unsupported operators: {}", fmt::join(descriptions, ", "));
}

void import_inputs(const GraphProto& graph, ImportOptions options, GraphScope& scope) {
  const std::vector<ValueInfo> inputs = fed_inputs(graph);
  const auto dtypes = map(inputs, [](const ValueInfo& input) {
    if (input.element_type == 0) fail<UnsupportedError>("input '{}' is not a tensor", input.name);
    return with_context(fmt::format("input '{}'", input.name),
                        [&] { return element_type(input.element_type); });
  });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto value = options.values.find(std::string(inputs[i].name));
    if (value != options.values.end()) value->second = conform_value(value->second, inputs[i], dtypes[i]);
  }
  for (const auto& [name, value] : options.values) options.shapes[name] = value.shape();

  const std::vector<Shape> shapes = input_shapes(graph, options);
  GraphDraft& draft = scope.draft();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name(inputs[i].name);
    scope.define(inputs[i].name, options.values.contains(name)
                                     ? draft.constant(name, options.values.at(name))
                                     : draft.input(placeholder(shapes[i], dtypes[i], name)));
  }
}

// Declared shapes are not compared: after an edit of a model they are often stale.
void import_outputs(const std::vector<ValueInfo>& outputs, GraphScope& scope) {
  if (outputs.empty()) fail("the model has no outputs");
  std::set<std::string_view> seen;
  for (const ValueInfo& output : outputs) {
    if (!seen.insert(output.name).second) continue;
    with_context(fmt::format("output '{}'", output.name), [&] {
      const Tensor result = scope.value(output.name);
      if (output.element_type != 0 && element_type(output.element_type) != result.dtype()) {
        fail("it is declared as {}, but is {}", to_string(element_type(output.element_type)),
             to_string(result.dtype()));
      }
      scope.draft().output(clone(result, std::string(output.name)), result);
    });
  }
}

}  // namespace

Graph import_model(const Array& bytes, const ImportOptions& options) {
  return with_context(options.source, [&] {
    const ModelProto model = decode_model(bytes);
    check_operators(model);
    Import import{model, TensorReader(bytes, options.path, options.external_data),
                  limits::imported_nodes(count_nodes(model))};
    GraphDraft draft;
    GraphScope scope(import, draft);
    import_inputs(model.graph, options, scope);
    scope.import_nodes();
    const auto chosen = map(options.outputs, [](const std::string& name) { return ValueInfo{name}; });
    import_outputs(chosen.empty() ? model.graph.outputs : chosen, scope);
    return std::move(draft).finish();
  });
}

std::vector<std::string> find_unsupported(const Array& bytes, const ImportOptions& options) {
  return with_context(options.source, [&] {
    const ModelProto model = decode_model(bytes);
    std::vector<std::string> faults = map(unknown_nodes(model), [](const NodeProto* node) {
      return fmt::format("node '{}' ({}): the operator is not supported", label_of(*node),
                         operator_of(*node));
    });
    try {
      Import import{model, TensorReader(bytes, options.path, options.external_data),
                    limits::imported_nodes(count_nodes(model)), &faults};
      GraphDraft draft;
      GraphScope scope(import, draft);
      import_inputs(model.graph, options, scope);
      scope.import_nodes();
    } catch (const UnsupportedError& error) {
      faults.emplace_back(error.what());
    } catch (const Error&) {
      // A fault in the model ends the search, and is what matters only if nothing was found before it.
      if (faults.empty()) throw;
    }
    return faults;
  });
}

}  // namespace kiln::onnx
