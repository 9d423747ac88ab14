#pragma once

#include <array>

#include "kiln/ops.h"

namespace kiln::ops {

// Pooling over boxes of 2-D images. The result is [boxes, channels, bins down, bins across]. The number of an
// image is clamped into range.

struct RegionOptions {
  std::array<int64_t, 2> bins = {1, 1};
  /// From the coordinates of the boxes to cells.
  double scale = 1;
};

struct AlignOptions {
  /// Along each axis of a bin; 0 for as many as it spans cells.
  int64_t samples = 0;
  /// Cells have their centres at halves. Otherwise, a box is at least one cell wide.
  bool half_pixel = true;
  /// Takes the largest weighted cell of any sample, and not the mean of the samples.
  bool takes_max = false;
};

/// Each row of `boxes` is left, top, right, bottom; `images` says in which image each lies.
Tensor roi_align(const Tensor& x, const Tensor& boxes, const Tensor& images, const RegionOptions& region,
                 const AlignOptions& options);

/// Each row of `boxes` is image, left, top, right, bottom. An empty bin gives 0.
Tensor max_roi_pool(const Tensor& x, const Tensor& boxes, const RegionOptions& region);

}  // namespace kiln::ops
