#pragma once

#include "arith/simplify.h"
#include "compute/contraction.h"
#include "graph/winograd/basis.h"
#include "support/integer.h"

namespace kiln {

/// An axis along which the window slides.
struct Direction {
  Axis position;
  Axis tap;
  int64_t stride;
  /// Which index of the data is `position * stride + tap`.
  size_t dimension;

  int64_t taps() const { return tap.extent.as_int().value(); }
  Expr tiles(int64_t side) const { return simplify(ceil_div(position.extent, side)); }
  WinogradBasis basis(int64_t side) const { return {side, taps(), stride}; }
};

/// A float32 convolution with constant filters, channels last.
struct Convolution {
  /// The elements that are multiplied. `data` is a load.
  Expr data;
  Expr weight;
  /// The axes of the result before its channels.
  std::vector<Axis> places;
  std::vector<Direction> directions;
  Axis inputs;
  Axis outputs;
};

/// The stage as a convolution whose window slides in one or two directions, by strides of 1 or 2.
std::optional<Convolution> match_convolution(const Stage& stage, const BufferSet& foldable);

}  // namespace kiln
