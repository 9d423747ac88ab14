#pragma once

#include "kiln/expr.h"

namespace kiln {

// Estimates of symbolic sizes. They decide costs, never results.

/// An extent or a count, with each dimension at its typical size.
int64_t typical(const Expr& size);

/// The same where every open size is large. A choice that costs little where it proves needless, such as
/// waking threads, goes by this.
int64_t ample(const Expr& size);

/// A new dimension, as `dim` makes one, with a typical size. Its range may reach below zero.
Expr estimated_dim(std::string name, int64_t min, int64_t max, int64_t typical_size);

}  // namespace kiln
