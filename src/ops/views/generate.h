#pragma once

#include <string>
#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

// Operators whose values come from scalars and positions.

Tensor full(const Shape& shape, const Expr& value);

/// An int64 vector of the given extents.
Tensor vector_of(const std::vector<Expr>& extents, std::string name);

/// How many of start, start + step, ... fall short of `stop`. All three have one type.
Expr range_length(const Expr& start, const Expr& stop, const Expr& step);

Tensor range(const Expr& start, const Expr& step, const Expr& length);

/// Keeps what is on and above (or below) a diagonal of the last two axes, and zeroes the rest.
Tensor triangle(const Tensor& x, const Expr& diagonal, bool upper);

/// A new axis of extent `depth` that holds `on` where `indices` point, and `off` elsewhere. A negative index
/// counts from the end.
Tensor one_hot(const Tensor& indices, const Expr& depth, int64_t axis, const Expr& on, const Expr& off);

}  // namespace kiln::ops
