#include "runtime/cpu/cgroup.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "support/integer.h"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int kUnlimited = std::numeric_limits<int>::max();

int limit_of_group(const fs::path& folder) {
  // No quota is "max" in v2, which does not read as a number, and -1 in v1.
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream both(folder / "cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kUnlimited;
  return static_cast<int>(std::min<int64_t>(ceil_div(quota, period), kUnlimited));
}

/// A container often has its own group mounted as the root, and then only that level exists.
int limit_along(fs::path folder, const fs::path& group) {
  int limit = limit_of_group(folder);
  for (const fs::path& level : group.relative_path()) {
    limit = std::min(limit, limit_of_group(folder /= level));
  }
  return limit;
}

}  // namespace

std::optional<int> cgroup_core_limit(const fs::path& root) {
  const fs::path mount = root / "sys/fs/cgroup";
  std::ifstream groups(root / "proc/self/cgroup");
  int limit = kUnlimited;
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) limit = std::min(limit, limit_along(mount, group));
    if (("," + controllers + ",").find(",cpu,") != std::string::npos) {
      limit = std::min(limit, limit_along(mount / "cpu", group));
    }
  }
  if (limit == kUnlimited) return std::nullopt;
  return limit;
}

}  // namespace kiln::runtime
