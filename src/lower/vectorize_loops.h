#pragma once

#include "ir/expr.h"

namespace kiln {

/// A vector of the values that a scalar expression has as `var` runs over [start, start + lanes).
Expr vectorized(const Expr& expr, const Expr& var, const Expr& start, int lanes);

}  // namespace kiln
