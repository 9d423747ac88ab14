#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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

}  // namespace kiln
