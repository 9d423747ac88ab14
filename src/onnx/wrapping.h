#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// Applies a model's own arithmetic to the operands, so that signed integers wrap round.
///
/// What reads no memory, such as a Range or a shape, is taken for an index, which never overflows: to the
/// index algebra, `r * 10**18 % 10` is 0. So where it may overflow, it is computed without a sign.
Tensor with_wrapping(Node& node, const std::vector<Tensor>& operands,
                     FunctionRef<Tensor(const std::vector<Tensor>&)> apply);

}  // namespace kiln::onnx
