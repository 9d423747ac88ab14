#pragma once

#include "kiln/ops.h"
#include "onnx/node.h"

namespace kiln::onnx {

/// The attributes that the pools share, for an image `x` that need not have the layout of input 0.
ops::PoolOptions read_pool_options(Node& node, const Tensor& x);

}  // namespace kiln::onnx
