#pragma once

#include <vector>

#include "kiln/compile.h"
#include "kiln/expr.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// The shape of each input, from what the model declares and what the options fix. Dimensions of
/// one name become one symbol, and a dimension with no name, or of a `separate` input, is called
/// `INPUT_AXIS`, such as `image_0`. A name that is a formula over others, such as "past + 1", has that value
/// where it can be trusted.
std::vector<Shape> input_shapes(const std::vector<ValueInfo>& inputs, const CompileOptions& options,
                                bool trusts_formulas);

}  // namespace kiln::onnx
