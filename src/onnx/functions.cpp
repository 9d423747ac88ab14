#include "onnx/functions.h"

#include <utility>

#include "support/containers.h"

namespace kiln::onnx {
namespace {

/// Of two attributes with one name, the first counts.
GraphProto with_attributes(GraphProto graph, const std::vector<Attribute>& given) {
  for (NodeProto& node : graph.nodes) {
    for (Attribute attribute : std::exchange(node.attributes, {})) {
      if (!attribute.reference.empty()) {
        const auto found = std::ranges::find(given, attribute.reference, &Attribute::name);
        if (found == given.end()) continue;
        attribute = {attribute.name, found->value};
      } else if (auto* subgraph = std::get_if<Subgraph>(&attribute.value)) {
        *subgraph = std::make_shared<const GraphProto>(with_attributes(**subgraph, given));
      }
      node.attributes.push_back(std::move(attribute));
    }
  }
  return graph;
}

}  // namespace

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

GraphProto bind_attributes(const FunctionProto& function, const NodeProto& call) {
  return with_attributes(function.body, concatenated(call.attributes, function.defaults));
}

}  // namespace kiln::onnx
