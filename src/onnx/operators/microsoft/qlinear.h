#pragma once

#include <string_view>

#include "onnx/operators.h"
#include "ops/quantized/quantize.h"

namespace kiln::onnx {

/// An input that must have one element, as a tensor of rank 0.
Tensor read_single(Node& node, size_t index);

/// One scale, which is input `index`, and the zero point that follows it. If that is left out, it is 0.
ops::Quantization read_per_tensor(Node& node, size_t index, DType levels);

/// The operators from 8-bit tensors to 8-bit tensors, other than products.
OperatorTable microsoft_qlinear_operators();

}  // namespace kiln::onnx
