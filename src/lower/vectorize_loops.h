#pragma once

#include "ir/expr.h"
#include "ir/stmt.h"

namespace kiln {

/// A vector of the values that a scalar expression has as `var` runs over [start, start + lanes).
Expr vectorized(const Expr& expr, const Expr& var, const Expr& start, int lanes);

/// Moves the first buffer that a vector loop allocates out of it, with a part for each lane. Nothing, if
/// there is none of a fixed size.
std::optional<Stmt> with_private_lanes(const For& loop);

}  // namespace kiln
