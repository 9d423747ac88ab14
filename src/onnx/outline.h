#pragma once

#include "frontend/outline.h"
#include "kiln/array.h"

namespace kiln::onnx {

Outline read_outline(const Array& bytes);

}  // namespace kiln::onnx
