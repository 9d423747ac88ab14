#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

// Copies of `x` with some elements updated. A negative index counts from the end, and an update whose index
// is still out of range is dropped.

/// What becomes of an element and its updates. Replace keeps the last update, and an integer Mean floors.
enum class Update : uint8_t { Replace, Add, Multiply, Max, Min, Mean };

/// The inverse of `gather_elements`.
Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                        Update how);

/// The inverse of `gather_nd`.
Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates, Update how);

/// Writes `updates` along `axis`, in each image of the batch from its own position on. `starts` may be
/// undefined for zeros. With `wraps`, the writing goes on at the start of the axis.
Tensor write_from(const Tensor& x, const Tensor& updates, const Tensor& starts, int64_t axis, bool wraps);

/// Zeros of `shape`, with the elements of `x` at the row-major `positions`.
Tensor max_unpool(const Tensor& x, const Tensor& positions, const Shape& shape);

}  // namespace kiln::ops
