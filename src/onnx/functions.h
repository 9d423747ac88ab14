#pragma once

#include "onnx/model.h"

namespace kiln::onnx {

/// The model's own function that the node calls, or null.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

/// The function's body, with the call's attributes wherever it refers to them. One that has neither a value
/// nor a default is left out.
GraphProto bind_attributes(const FunctionProto& function, const NodeProto& call);

}  // namespace kiln::onnx
