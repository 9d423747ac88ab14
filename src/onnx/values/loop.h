#pragma once

#include "onnx/node.h"

namespace kiln::onnx {

/// An `Iteration` whose carried values are of any kind.
struct Trip {
  Values carried;
  Tensors rows;
  Expr goes_on = true;
};

/// `Node::import_subgraph` for the body of the loop below. If that does not fit its arguments, as one that
/// reads an empty sequence does not, it is at fault only in a run that makes a trip.
Values import_body(Node& node, const GraphProto& body, const Values& arguments);

/// `Node::loop` for such values. `rows` are as the body declares them.
Values loop_over_values(Node& node, const Expr& trips, const Values& initial,
                        const std::vector<ValueInfo>& rows,
                        FunctionRef<Trip(const Expr& step, const Values& carried)> body);

}  // namespace kiln::onnx
