// Turns an ONNX file into a graph of stages. An import decodes the protobuf (model.h), refuses what Kiln
// lacks (refusals.h), defines the inputs (ports.h), calls an importer for each live node (scope.h,
// operators.h), and writes the outputs.
//
// Operator names and opset differences end in this folder, and so do sequences, optionals and ranks that
// depend on a size (values/). Later passes match only what a stage computes, so a layer norm that an exporter
// wrote as nine nodes compiles like a single LayerNormalization.
#include "onnx/importer.h"

#include <set>

#include "frontend/extent_formula.h"
#include "graph/state/extents.h"
#include "onnx/node_count.h"
#include "onnx/ports.h"
#include "onnx/refusals.h"
#include "onnx/scope.h"
#include "onnx/values/split.h"
#include "support/containers.h"
#include "support/limits.h"

namespace kiln::onnx {
namespace {

/// The nodes do not fit the shapes or the types that they are given.
struct UnfitNodes : Error {
  explicit UnfitNodes(const Error& cause) : Error(cause) {}
};

Import begin_import(const ModelProto& model, const Array& bytes, const ImportOptions& options) {
  return {.model = model,
          .tensors = TensorReader(bytes, options.path, options.external_data),
          .nodes_left = limits::imported_nodes(count_nodes(model)),
          .seed = options.given.seed};
}

Graph import_graph(const ModelProto& model, const Array& bytes, const ImportOptions& options) {
  Import import = begin_import(model, bytes, options);
  GraphDraft draft;
  GraphScope scope(import, draft);
  std::vector<std::string> defaults = import_inputs(model, options.given, scope);
  const auto chosen = map(options.outputs, [](const std::string& name) { return ValueInfo{name}; });
  const std::vector<ValueInfo>& outputs = chosen.empty() ? model.graph.outputs : chosen;
  try {
    scope.import_nodes(outputs);
  } catch (const Error& error) {
    if (!is_misfit(error)) throw;
    throw UnfitNodes(error);
  }
  import_outputs(outputs, scope);
  Graph graph = std::move(draft).finish();
  graph.defaults = std::move(defaults);
  return graph;
}

/// A state is never fed, so no run can supply its dimensions. If the first import shows that one of them can
/// have only one size, the model is imported again with that dimension fixed.
Graph import_with_state(const ModelProto& model, const Array& bytes, ImportOptions options) {
  Graph graph = import_graph(model, bytes, options);
  const std::vector<StatePair> pairs = pair_state(graph, options.given);
  if (pairs.empty()) return graph;
  const auto fixed = StateExtents(graph, pairs).fixed();
  if (fixed.empty()) return graph;
  graph = {};
  for (const auto& [name, size] : fixed) options.given.dims[name] = {size, size};
  return import_graph(model, bytes, options);
}

/// The inputs whose declared shapes tie one extent to another, by repeating a name or by a formula.
std::set<std::string> inputs_with_ties(const GraphProto& graph) {
  std::set<std::string> tied;
  std::set<std::string_view> names;
  for (const ValueInfo& input : fed_inputs(graph)) {
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>())) {
      const std::string_view name = dimension.name;
      if (!name.empty() && (!names.insert(name).second || is_formula(name))) tied.emplace(input.name);
    }
  }
  return tied;
}

}  // namespace

Graph import_model(const Array& bytes, const ImportOptions& options) {
  return with_context(options.source, [&] {
    const ModelProto model = decode_model(bytes);
    refuse_what_is_lacking(model);
    try {
      return import_with_state(model, bytes, options);
    } catch (const UnfitNodes& first) {
      // ONNX Runtime takes declared shapes as mere hints, so published files often tie extents that must
      // differ. Before blaming the nodes, try again with a dimension of its own for each extent of such
      // inputs.
      ImportOptions looser = options;
      looser.given.separate.merge(inputs_with_ties(model.graph));
      if (looser.given.separate == options.given.separate) throw;
      try {
        return import_with_state(model, bytes, looser);
      } catch (const UnfitNodes&) {
        throw UnfitNodes(first);
      }
    }
  });
}

std::vector<std::string> find_unsupported(const Array& bytes, const ImportOptions& options) {
  return with_context(options.source, [&] {
    const ModelProto model = decode_model(bytes);
    std::vector<std::string> faults;
    const auto note_unknown = [&](Branches branches) {
      for (const NodeProto* node : unknown_nodes(model, branches))
        append_unique(faults, describe_unknown(*node));
    };
    note_unknown(Branches::Skip);
    try {
      if (model.opset) check_opset(*model.opset);
      Import import = begin_import(model, bytes, options);
      import.faults = &faults;
      GraphDraft draft;
      GraphScope scope(import, draft);
      import_inputs(model, options.given, scope);
      scope.import_nodes(model.graph.outputs);
    } catch (const UnsupportedError& error) {
      faults.emplace_back(error.what());
    } catch (const NeedsInputsError&) {
      // Without the rank of an input, only the operators can be checked.
      return faults;
    } catch (const Error&) {
      // A fault in the model ends the search, and is what matters only if nothing was found before it.
      if (faults.empty()) throw;
    }
    // A fault may have kept the import out of branches that it would have needed.
    if (!faults.empty()) note_unknown(Branches::Enter);
    return faults;
  });
}

}  // namespace kiln::onnx
