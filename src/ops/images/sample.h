#pragma once

#include "ops/images/resize.h"

namespace kiln::ops {

// Operators that read an image between its cells, at places that come from data.

/// What lies beyond the image.
enum class Border : uint8_t { Zeros, Edge, Reflect };

struct SampleOptions {
  Interpolation interpolation = Interpolation::Linear;
  Border border = Border::Zeros;
  /// The image ends at the centres of its outer cells, and not at their far sides.
  bool align_corners = false;
};

/// `grid` is [batch, spatial..., axes]: for each cell of the result, a point of the image, which spans -1
/// to 1. A point has the last axis first.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const SampleOptions& options);

/// The grid that the matrices `theta`, [batch, axes, axes + 1], make of an image of the shape `image`.
Tensor affine_grid(const Tensor& theta, const Shape& image, bool align_corners);

struct Deformation {
  /// [batch, groups * taps * axes, spatial...]: how far each tap of each window moves.
  Tensor offsets;
  /// [batch, groups * taps, spatial...]: a factor for each. It may be undefined.
  Tensor mask;
  /// Of channels that move together.
  int64_t groups = 1;
};

/// `conv`, with taps that move and read the image linearly.
Tensor deform_conv(const Tensor& x, const Tensor& weight, const Deformation& deformation,
                   const Window& window, int64_t groups);

}  // namespace kiln::ops
