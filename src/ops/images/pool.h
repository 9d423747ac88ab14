#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

/// Where each of `maxima`, the result of `max_pool`, first occurs in its window: a position in all of `x`.
/// With `column_major`, the spatial axes are numbered with the first one fastest.
Tensor max_pool_positions(const Tensor& x, const Tensor& maxima, const PoolOptions& options,
                          bool column_major);

/// The same windows, but what the last ones of `ceil_mode` overhang is padding.
PoolOptions with_overhang_as_padding(const Tensor& x, PoolOptions options);

/// The p-norm of each window.
Tensor lp_pool(const Tensor& x, const PoolOptions& options, int64_t p);

}  // namespace kiln::ops
