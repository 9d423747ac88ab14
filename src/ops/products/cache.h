#pragma once

#include "ops/products/attention.h"

namespace kiln::ops {

// The keys or values that attention keeps between steps, as [batch, heads, rows, width]. No position,
// whatever its value, causes a stray access.

/// A cache of `rows` rows: those of `cache` before `start`, then those of `fresh` until `end`, then zeros.
/// So whatever the unused rows of `cache` hold, even NaN, reaches no result.
Tensor extend_cache(const Tensor& cache, const Tensor& fresh, const PerSequence& start,
                    const PerSequence& end, const Expr& rows);

/// A view of the start of axis 2, which the caller knows to be at least `count` long.
Tensor first_rows(const Tensor& x, const Expr& count);

/// A beam search's view of a cache: each of the first `count` rows comes from the beam that `origins`, which
/// is [batch / beams, beams, rows], names.
Tensor follow_beams(const Tensor& cache, const Tensor& origins, const Expr& count);

/// `count` cells along `axis`, in each batch from its own start on. Those that `x` lacks are zero.
Tensor shift_back(const Tensor& x, size_t axis, const PerSequence& start, const Expr& count);

}  // namespace kiln::ops
