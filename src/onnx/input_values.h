#pragma once

#include "kiln/array.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// A value that the user has given an input, in the input's type. It may have been written as a list of
/// numbers, so it takes the input's shape if that is fixed and as large. An integer must keep its value.
Array conform_value(const Array& value, const ValueInfo& input, DType dtype);

}  // namespace kiln::onnx
