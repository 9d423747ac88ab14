#pragma once

#include "onnx/model.h"

namespace kiln::onnx {

/// The model's nodes, with those of its subgraphs, and a function's counted for every call. It takes time in
/// proportion to the file, and fails if they are too many, or if calls nest too deeply or without end.
int64_t count_nodes(const ModelProto& model);

}  // namespace kiln::onnx
