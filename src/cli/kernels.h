#pragma once

#include <string>
#include <vector>

#include "kiln/model.h"

namespace kiln::cli {

/// Launches that a report shows as one row.
struct LaunchGroup {
  /// With the nodes of all of them.
  LaunchInfo info;
  /// Positions in `Model::launches()`.
  std::vector<size_t> launches;
};

/// One group for each kernel, in the order of their first launches.
std::vector<LaunchGroup> group_by_kernel(const Model& model);

std::vector<LaunchGroup> group_by_launch(const Model& model);

}  // namespace kiln::cli
