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

/// The cell for its `factor_type`.
inline std::string factors_of(const LaunchInfo& launch) {
  return launch.factor_type.empty() ? "-" : launch.factor_type;
}

/// One group for each launch, in the program's order.
std::vector<LaunchGroup> list_launches(const Model& model);

/// Joins those that call the same kernel, in the order of their first launches.
std::vector<LaunchGroup> group_by_kernel(const std::vector<LaunchGroup>& launches);

}  // namespace kiln::cli
