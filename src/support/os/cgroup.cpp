#include "support/os/cgroup.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <vector>

#include "support/integer.h"
#include "support/os/input_file.h"
#include "support/text.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr int kUnlimited = std::numeric_limits<int>::max();

/// 0 unless the text starts with a number.
int64_t number_in(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int limit_of_group(const fs::path& folder) {
  // v2 has both numbers in one file. No quota is "max" there, and -1 in v1.
  const auto both = split_at(' ', read_if_present(folder / "cpu.max"));
  const bool is_v2 = both.size() == 2;
  const int64_t quota = number_in(is_v2 ? both[0] : read_if_present(folder / "cpu.cfs_quota_us"));
  const int64_t period = number_in(is_v2 ? both[1] : read_if_present(folder / "cpu.cfs_period_us"));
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
  for (const std::string& line : split_at('\n', read_if_present(root / "proc/self/mountinfo"))) {
    constexpr size_t kTop = 3;
    constexpr size_t kFolder = 4;
    const auto fields = split_at(' ', line);
    const bool is_v2 = line.find(" - cgroup2 ") != std::string::npos;
    const bool is_v1 = line.find(" - cgroup ") != std::string::npos && lists_cpu(fields.back());
    if ((is_v2 || is_v1) && fields.size() > kFolder) {
      mounts.push_back({is_v2, unescaped(fields[kTop]), root / unescaped(fields[kFolder]).relative_path()});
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
  int limit = kUnlimited;
  // A line is such as "4:cpu,cpuacct:/docker/ab".
  for (const std::string& line : split_at('\n', read_if_present(root / "proc/self/cgroup"))) {
    const size_t first = line.find(':') + 1;
    const size_t end = line.find(':', first);
    if (end == std::string::npos) continue;
    const std::string controllers = line.substr(first, end - first);
    const std::string group = line.substr(end + 1);
    for (const Mount& mount : mounts) {
      const bool is_of_hierarchy = mount.is_v2 ? controllers.empty() : lists_cpu(controllers);
      if (is_of_hierarchy) limit = std::min(limit, limit_along(mount, group));
    }
  }
  if (limit == kUnlimited) return std::nullopt;
  return limit;
}

}  // namespace kiln
