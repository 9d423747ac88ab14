#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// A convolution with the attributes that Conv and its quantised forms share. `x` has the shape of input 0.
Tensor convolve(Node& node, const Tensor& x, const Tensor& weight);

}  // namespace kiln::onnx
