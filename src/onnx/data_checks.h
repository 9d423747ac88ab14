#pragma once

#include <string_view>

#include "onnx/node.h"

namespace kiln::onnx {

// The checks of graph/draft/data_checks.h, for a node. A kernel cannot fail, and only clamps its indices, so
// an importer adds one of these beside each operator whose data has rules.

void check_range(Node& node, const Tensor& values, const Expr& low, const Expr& high, std::string_view what);

/// Indices along an axis of that extent, which may count from its end.
void check_indices(Node& node, const Tensor& indices, const Expr& extent);

/// The last axis of `tuples` holds an index for each of `extents`, or for as many as it is long.
void check_index_tuples(Node& node, const Tensor& tuples, const Shape& extents);

void check_divisor(Node& node, const Tensor& divisor);

}  // namespace kiln::onnx
