#include "onnx/outline.h"

#include "onnx/node_order.h"
#include "support/containers.h"
#include "support/dtype.h"

namespace kiln::onnx {
namespace {

DeclaredExtent declared_extent(const Dimension& dimension) {
  if (dimension.value && *dimension.value >= 0) return *dimension.value;
  return dimension.name.empty() ? DeclaredExtent() : std::string(dimension.name);
}

DeclaredPort declared_port(const ValueInfo& value) {
  DeclaredPort port{
      .name = std::string(value.name), .is_sequence = value.is_sequence, .is_optional = value.is_optional};
  port.dtype = find_dtype(&TypeTraits::onnx_code, value.element_type);
  if (value.shape) port.shape = map(*value.shape, declared_extent);
  return port;
}

std::vector<std::string> given_names(const std::vector<std::string_view>& names) {
  const auto given = filter(names, [](std::string_view name) { return !name.empty(); });
  return {given.begin(), given.end()};
}

}  // namespace

Outline read_outline(const Array& bytes) {
  const ModelProto model = decode_model(bytes);
  const GraphProto& graph = model.graph;
  const auto outline = [](const NodeProto* node) {
    return NodeOutline{label_of(*node), operator_of(*node), given_names(names_read(*node)),
                       given_names(node->outputs)};
  };
  return {map(fed_inputs(graph), declared_port), map(graph.outputs, declared_port),
          map(live_nodes(graph.nodes, graph.outputs), outline),
          map(inputs_with_defaults(model), declared_port)};
}

}  // namespace kiln::onnx
