#include "support/os/cgroup.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <vector>

#include "support/integer.h"

namespace kiln {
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

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// mountinfo writes a space as \040, and so on.
fs::path unescaped(std::string_view field) {
  std::string path;
  while (!field.empty()) {
    const bool is_escape = field[0] == '\\' && field.size() >= 4;
    const auto digit = [&](size_t position) { return field[position] - '0'; };
    path += is_escape ? static_cast<char>(64 * digit(1) + 8 * digit(2) + digit(3)) : field[0];
    field.remove_prefix(is_escape ? 4 : 1);
  }
  return path;
}

/// A place where a hierarchy that may have CPU quotas can be seen.
struct Mount {
  bool is_v2 = false;
  /// The group that `folder` shows. A container often sees only its own, and those below.
  fs::path top;
  fs::path folder;
};

/// A line is such as "35 24 0:30 /docker/ab /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup none
/// rw,cpu,cpuacct".
std::vector<Mount> find_mounts(const fs::path& root) {
  std::vector<Mount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string skipped;
    std::string top;
    std::string folder;
    std::string type;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> folder;
    std::istringstream(line.substr(separator)) >> skipped >> type;
    const std::string options = line.substr(line.rfind(' ') + 1);
    if (type == "cgroup2" || lists_cpu(options)) {
      mounts.push_back({type == "cgroup2", unescaped(top), root / unescaped(folder).relative_path()});
    }
  }
  return mounts;
}

/// The tightest limit from the top of the mount down to the group.
int limit_along(const Mount& mount, const fs::path& group) {
  // Inside a cgroup namespace, an ancestor is such as "/../..", which hides the names on the way down.
  if (mount.top.filename() == "..") return limit_of_group(mount.folder);
  auto [in_top, level] = std::mismatch(mount.top.begin(), mount.top.end(), group.begin(), group.end());
  if (in_top != mount.top.end()) return kUnlimited;
  fs::path folder = mount.folder;
  int limit = limit_of_group(folder);
  for (; level != group.end(); ++level) limit = std::min(limit, limit_of_group(folder /= *level));
  return limit;
}

}  // namespace

std::optional<int> cgroup_core_limit(const fs::path& root) {
  const std::vector<Mount> mounts = find_mounts(root);
  std::ifstream groups(root / "proc/self/cgroup");
  int limit = kUnlimited;
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    for (const Mount& mount : mounts) {
      const bool is_of_hierarchy = mount.is_v2 ? controllers.empty() : lists_cpu(controllers);
      if (is_of_hierarchy) limit = std::min(limit, limit_along(mount, group));
    }
  }
  if (limit == kUnlimited) return std::nullopt;
  return limit;
}

}  // namespace kiln
