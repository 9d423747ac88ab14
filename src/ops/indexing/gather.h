#pragma once

#include "kiln/ops.h"

namespace kiln::ops {

// As in `gather`, negative indices count from the end, and all are then clamped into range.

/// NumPy's `take_along_axis`, without broadcasting: the result has the shape of `indices`.
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis);

/// Requires that `indices`, of the rank of `x`, are no longer than it along any axis but one.
void check_indices_fit(const Tensor& indices, const Tensor& x, size_t along);

/// The last axis of `indices` holds tuples, which index the axes of `x` after the first `batch_rank`.
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_rank);

/// Reverses the start of each sequence. Its length is clamped to the time axis.
Tensor reverse_sequences(const Tensor& x, const Tensor& lengths, int64_t batch_axis, int64_t time_axis);

}  // namespace kiln::ops
