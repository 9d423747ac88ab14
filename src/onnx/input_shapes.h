#pragma once

#include <vector>

#include "kiln/expr.h"
#include "onnx/importer.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// The shape of each input that is fed, from what the model declares and what the options fix. Dimensions of
/// one name become one symbol, and a dimension with no name is called `INPUT_AXIS`, such as `image_0`. A name
/// that is a formula over others, such as "past + 1", has that value where it can be trusted.
std::vector<Shape> input_shapes(const GraphProto& graph, const ImportOptions& options);

}  // namespace kiln::onnx
