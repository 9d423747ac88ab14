// Memory planning: tensors that are never alive together share memory.
//
// A plan records which tensors lie below each one, instead of an offset. So one plan holds for every shape:
//
//   a lives for launches 0..1        offset(a) = 0
//   b lives for launches 1..2        offset(b) = max(end(a), end(c))
//   c lives for launches 2..3        offset(c) = 0
//
// Typical sizes decide only the order, and so only how tight the packing is.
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

/// A tensor starts where the highest of the tensors `below` it ends.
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

/// Assigns each tensor, given in order of first use, the number of an image in a pool. An image is as tall
/// and as wide as the tensors that use it need, so a tensor may fill only a corner of it.
std::vector<size_t> plan_images(const std::vector<ImageUse>& tensors);

}  // namespace kiln
