#pragma once

#include <vector>

#include "kiln/ops.h"

namespace kiln::ops {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// How a cell of the result maps to a coordinate in the input.
enum class Alignment : uint8_t {
  /// Cells are areas, and the two images start together.
  HalfPixel,
  /// The same, but the images are centred on each other.
  HalfPixelSymmetric,
  /// The same as HalfPixel, but a result of one cell takes the first.
  HalfPixelOrFirst,
  /// The first cells coincide, and so do the last.
  Corners,
  /// The first cells coincide.
  Origin,
  /// The result's first cell lies half of its own width after the input's.
  HalfStepIn,
  /// The first and last cells of the result lie at the ends of a region of interest.
  Region,
};

enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up };

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Nearest;
  Alignment alignment = Alignment::HalfPixel;
  /// For Nearest.
  Rounding rounding = Rounding::HalfDown;
  double cubic_coefficient = -0.75;
  /// Widens the filter when shrinking, so that every input cell contributes.
  bool antialias = false;
  /// Gives no weight to taps beyond the input, which otherwise repeat its edge.
  bool exclude_outside = false;
  /// For Region: the value of cells that fall beyond the input.
  double extrapolation = 0;
};

struct ResizeAxis {
  size_t axis = 0;
  /// Of the result.
  Expr extent;
  /// The scale as a fraction, whose parts may have any type: coordinates that are whole then come out whole.
  Expr numerator;
  Expr denominator = 1;
  /// For Region, as shares of the input.
  Expr region_start = 0.0;
  Expr region_end = 1.0;
};

/// The weight of a cell at a distance from a coordinate: a tent, or Keys's cubic.
Expr filter_weight(const Expr& distance, const ResizeOptions& options);

/// Integers are blended as reals, and then rounded.
Tensor resize(const Tensor& x, const std::vector<ResizeAxis>& axes, const ResizeOptions& options);

}  // namespace kiln::ops
