#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// An `Iteration` whose carried values are of any kind.
struct Trip {
  Values carried;
  Tensors rows;
  Expr goes_on = true;
};

/// `Node::import_subgraph` for the body of `loop_over_values`. A body may not fit its arguments, as when it
/// reads an empty sequence. That is then an error only in a run that makes a trip.
Values import_body(Node& node, const GraphProto& body, const Values& arguments);

/// `Node::loop` for carried values of any kind. `rows` are as the body declares them.
Values loop_over_values(Node& node, const Expr& trips, const Values& initial,
                        const std::vector<ValueInfo>& rows,
                        FunctionRef<Trip(const Expr& step, const Values& carried)> body);

}  // namespace kiln::onnx
