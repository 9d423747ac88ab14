#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// A tensor that is needed from one launch to another, ends included.
struct Lifetime {
  size_t first;
  size_t last;
  /// Exact for a static shape, and otherwise a typical size.
  int64_t bytes;
};

/// A tensor lies just above the highest of the tensors `below` it. That holds for any sizes, so one plan
/// serves every shape.
struct Placement {
  size_t tensor;
  std::vector<size_t> below;
};

/// Packs tensors, given in order of their first use, into one arena. Each comes after those below it.
std::vector<Placement> plan_arena(const std::vector<Lifetime>& tensors);

/// A tensor that is kept in an image. The sides are typical ones.
struct ImageUse {
  size_t first;
  size_t last;
  DType dtype;
  int64_t height;
  int64_t width;
};

/// Numbers an image of a pool for each tensor, given in order of first use. An image grows to hold all of
/// its.
std::vector<size_t> plan_images(const std::vector<ImageUse>& tensors);

}  // namespace kiln
