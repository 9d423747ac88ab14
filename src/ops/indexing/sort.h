#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

enum class Order : uint8_t { Ascending, Descending };

/// The positions along `axis`, as int64, that would sort `x`. Equal elements keep their order, and NaN is
/// the largest value.
Tensor argsort(const Tensor& x, int64_t axis, Order order);

/// The first `count` of those, in O(n log count).
Tensor top_positions(const Tensor& x, int64_t axis, const Expr& count, Order order);

}  // namespace kiln::ops
