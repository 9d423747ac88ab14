#pragma once

#include "kiln/expr.h"

namespace kiln {

/// An extent or a count, with each symbolic dimension at a size that is typical for its range. For
/// estimates of cost, never for correctness.
int64_t typical(const Expr& size);

}  // namespace kiln
