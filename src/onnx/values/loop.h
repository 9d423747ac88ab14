#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// An `Iteration` whose carried values are of any kind.
struct Trip {
  Values carried;
  Tensors rows;
  Expr goes_on = true;
};

/// `Node::loop` for such values.
Values loop_over_values(Node& node, const Expr& trips, const Values& initial,
                        FunctionRef<Trip(const Expr& step, const Values& carried)> body);

}  // namespace kiln::onnx
