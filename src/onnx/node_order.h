#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace kiln::onnx {

/// What messages and traces call a node: its name, or else that of its first output.
std::string label_of(const NodeProto& node);

/// Its operator's name, after the domain if that is not ONNX's own.
std::string operator_of(const NodeProto& node);

/// Its inputs, and what its subgraphs read from outside themselves.
std::vector<std::string_view> names_read(const NodeProto& node);

/// The nodes that the outputs depend on, each after those that it reads from; in the file's order, if that
/// will do. Fails on a cycle.
std::vector<const NodeProto*> live_nodes(const std::vector<NodeProto>& nodes,
                                         const std::vector<ValueInfo>& outputs);

}  // namespace kiln::onnx
