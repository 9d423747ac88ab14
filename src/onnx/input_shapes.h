#pragma once

#include <vector>

#include "kiln/expr.h"
#include "onnx/importer.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// The shape of each input, from what the model declares and what the options fix. Dimensions of one name
/// become one symbol, and a dimension with no name is called `INPUT_AXIS`, such as `image_0`.
std::vector<Shape> input_shapes(const std::vector<ValueInfo>& inputs, const ImportOptions& options);

}  // namespace kiln::onnx
