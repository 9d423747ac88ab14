#pragma once

#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

// A view is a stage whose value is one load, so that it costs nothing once it is inlined.

/// A shape or an index with `count` entries from `first` on replaced by `replacement`.
std::vector<Expr> spliced(std::vector<Expr> items, size_t first, size_t count,
                          const std::vector<Expr>& replacement);

/// Removes axes of extent 1.
Tensor squeeze(const Tensor& x, const Axes& axes);

/// Inserts axes of extent 1; `axes` are positions in the result.
Tensor unsqueeze(const Tensor& x, const Axes& axes);

/// Transposes `x` so that axis `from` becomes axis `to`, and the others keep their order.
Tensor move_axis(const Tensor& x, size_t from, size_t to);

/// A matrix whose rows are the axes before `first_column_axis`.
Tensor flatten(const Tensor& x, size_t first_column_axis);

/// What lies at `position`, which must be in range, along `axis`. The result lacks that axis.
Tensor row_of(const Tensor& x, size_t axis, const Expr& position);

Tensor reverse(const Tensor& x, int64_t axis);

/// Consecutive parts that together make up `axis`.
std::vector<Tensor> split(const Tensor& x, int64_t axis, const std::vector<Expr>& lengths);

Tensor tile(const Tensor& x, const std::vector<Expr>& repeats);

/// Which part of a channel number is the more significant: the place in the block, or the depth.
enum class BlockOrder : uint8_t { PlaceFirst, DepthFirst };

/// Moves channels into square blocks of a 2-D image, and back.
Tensor depth_to_space(const Tensor& x, int64_t block, BlockOrder order);
Tensor space_to_depth(const Tensor& x, int64_t block, BlockOrder order);

}  // namespace kiln::ops
