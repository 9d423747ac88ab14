#pragma once

#include "support/containers.h"
#include "targets/rule_tools.h"

namespace kiln {

// The structure of a softmax or a norm: a root, and the reductions and maps that lead to it.

/// A block that leads to the root. `follows` has, for each of its axes, the root's axis that it moves with.
/// In a softmax `y[i, j]`, the maximum `m[i]` is a feeder whose one axis follows the root's first.
struct Feeder {
  BlockRef block;
  Stage stage;
  std::vector<std::optional<size_t>> follows;

  bool follows_all(const std::vector<size_t>& axes) const {
    return std::ranges::all_of(axes, [&](size_t axis) { return contains(follows, axis); });
  }
};

/// The root, and then the unscheduled blocks that only it needs, consumers first. A block that `joins`
/// rejects is left out, and so are the blocks that feed it.
std::vector<Feeder> find_feeders(const Schedule& s, BlockRef root, FunctionRef<bool(const Feeder&)> joins);
std::vector<Feeder> find_feeders(const Schedule& s, BlockRef root);

/// The feeder, other than a map, that takes the most work.
std::optional<Feeder> largest_reduction(const std::vector<Feeder>& feeders);

/// Whether some load of the stage moves by one element along the axis.
bool is_contiguous_along(const Stage& stage, const Axis& axis);
/// Whether neighbouring results read neighbouring elements, so that lanes can be results.
bool reduces_columns(const Stage& stage);

}  // namespace kiln
