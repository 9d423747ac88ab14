#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

// The keys or values that attention keeps between steps, as [batch, heads, rows, width]. Positions are int64
// vectors over the batch, and no value in them can cause a stray access.

/// A cache of `rows` rows: those of `cache` before `starts`, then those of `fresh` until `ends`, then zeros.
/// So whatever the unused rows of `cache` hold, even NaN, reaches no result.
Tensor extend_cache(const Tensor& cache, const Tensor& fresh, const Tensor& starts, const Tensor& ends,
                    const Expr& rows);

/// A view of the start of axis 2, which the caller knows to be at least `count` long.
Tensor first_rows(const Tensor& x, const Expr& count);

/// `count` cells along `axis`, in each batch from its own start on. Those that `x` lacks are zero.
Tensor shift_back(const Tensor& x, size_t axis, const Tensor& starts, const Expr& count);

}  // namespace kiln::ops
