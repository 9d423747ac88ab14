#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace kiln {

/// What matches the shell's `pattern` under `folder`, whose own name is taken literally. An empty path is
/// no folder, and holds nothing.
std::vector<std::filesystem::path> find_files(const std::filesystem::path& folder, std::string_view pattern);

}  // namespace kiln
