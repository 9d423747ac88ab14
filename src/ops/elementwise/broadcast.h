#pragma once

#include <string_view>

#include "kiln/ops.h"

namespace kiln::ops {

// NumPy's broadcasting. Where only a run can tell whether an extent is 1, the operand is read at
// `min(index, extent - 1)`, which is right either way, but slower than a plain index.

Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Requires that `x` broadcasts to `shape`, and not the other way.
void check_broadcasts_to(const Tensor& x, const Shape& shape, std::string_view what);

/// Where a tensor of shape `from` is read for the element at `indices` of the shape `to`.
Indices broadcast_indices(const Shape& from, const Shape& to, const Indices& indices);

/// The element at `indices` of `x` broadcast to `shape`.
Expr read_broadcast(const Tensor& x, const Shape& shape, const Indices& indices);

}  // namespace kiln::ops
