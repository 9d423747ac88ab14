#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

// QuantizeLinear and DequantizeLinear, which ONNX Runtime also has in its own domain.
Tensor import_quantize(Node& node);
Tensor import_dequantize(Node& node);

}  // namespace kiln::onnx
