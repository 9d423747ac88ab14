#pragma once

#include <filesystem>
#include <optional>

namespace kiln {

/// The tightest CPU quota on this process's cgroup (v1 or v2) and its ancestors, in cores, rounded up.
/// `root` stands for /, under which lie proc/ and the mounts that it lists.
std::optional<int> cgroup_core_limit(const std::filesystem::path& root = "/");

}  // namespace kiln
