#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace kiln::onnx {

/// What messages and traces call a node: its name, or else that of its first output.
std::string label_of(const NodeProto& node);

/// Each node after those that it reads from; in the file's order, if that will do. Fails on a cycle.
std::vector<const NodeProto*> execution_order(const std::vector<NodeProto>& nodes);

}  // namespace kiln::onnx
