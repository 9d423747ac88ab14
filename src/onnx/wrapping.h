#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// Applies a model's own arithmetic to the operands, so that signed integers wrap round.
///
/// The index algebra assumes that nothing overflows, so to it `r * 10**18 % 10` is 0. It takes any value that
/// reads no memory, such as a Range or a shape, for an index. Where such a value may overflow, it is
/// therefore computed in an unsigned type, which the algebra leaves alone.
Tensor with_wrapping(Node& node, const std::vector<Tensor>& operands,
                     FunctionRef<Tensor(const std::vector<Tensor>&)> apply);

}  // namespace kiln::onnx
