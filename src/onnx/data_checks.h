#pragma once

#include <string_view>

#include "onnx/node.h"

namespace kiln::onnx {

// What ONNX asks of the values in a tensor. A constant that breaks a rule fails the compile, and other data
// fails the run. Operators still keep every access in bounds, since a run learns of a fault only afterwards.

/// Each element, as an integer, must lie in [low, high], where `low` is at most 0. `what` names one element
/// as a user would: "the label".
void check_range(Node& node, const Tensor& values, const Expr& low, const Expr& high, std::string_view what);

/// Indices along an axis of that extent, which may count from its end.
void check_indices(Node& node, const Tensor& indices, const Expr& extent);

/// The last axis of `tuples` holds an index for each of `extents`, or for as many as it is long.
void check_index_tuples(Node& node, const Tensor& tuples, const Shape& extents);

/// An integer divisor must not be zero.
void check_divisor(Node& node, const Tensor& divisor);

}  // namespace kiln::onnx
