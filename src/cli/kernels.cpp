#include "cli/kernels.h"

#include <map>

#include "support/containers.h"

namespace kiln::cli {

std::vector<LaunchGroup> list_launches(const Model& model) {
  size_t position = 0;
  return map(model.launches(), [&](const LaunchInfo& launch) { return LaunchGroup{launch, {position++}}; });
}

std::vector<LaunchGroup> group_by_kernel(const std::vector<LaunchGroup>& launches) {
  std::vector<LaunchGroup> groups;
  std::map<std::string, size_t> group_of_kernel;
  for (const LaunchGroup& single : launches) {
    const auto [found, is_new] = group_of_kernel.emplace(single.info.kernel, groups.size());
    if (is_new) {
      groups.push_back(single);
    } else {
      append(groups[found->second].info.nodes, single.info.nodes);
      append(groups[found->second].launches, single.launches);
    }
  }
  return groups;
}

}  // namespace kiln::cli
