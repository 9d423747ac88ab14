#pragma once

#include "graph/groups/group.h"

namespace kiln {

/// Which groups a target's rules can run in shared loops, and when that pays.
struct MergeLimits {
  /// A tensor of up to this many bytes is still in the cache when the next kernel reads it.
  int64_t cached_bytes = 0;
  /// Whether maps, and norms, can run in the loops of a producer whose result is stored too.
  bool follows_results = false;
  /// Whether a window is computed, a strip at a time, together with the product before it.
  bool chains_windows = false;
};

/// Merges groups between which a large tensor passes, so that each part of it is read while it is at hand.
/// What others need of it stays a result, so a merged group may have several. The groups are reordered as
/// needed, and none are merged if that would make a cycle.
void merge_groups(std::vector<Group>& groups, const Graph& graph, const MergeLimits& limits);

}  // namespace kiln
