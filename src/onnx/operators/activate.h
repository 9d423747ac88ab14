#pragma once

#include <string_view>

#include "kiln/ops.h"
#include "support/function_ref.h"

namespace kiln::onnx {

/// Gives an activation's parameter, such as "alpha", or else the default that it is handed.
using Parameters = FunctionRef<double(std::string_view name, double otherwise)>;

/// Applies the activation operator of that name, for a node that has it fused in.
Tensor activate(std::string_view name, const Tensor& x, Parameters parameters);

}  // namespace kiln::onnx
