#pragma once

#include <vector>

#include "kiln/array.h"

namespace kiln::onnx {

/// Zeros, but for `values`. Each has a row-major position in `indices`, or a row of coordinates.
Array densify(const std::vector<int64_t>& shape, const Array& values, const Array& indices);

}  // namespace kiln::onnx
