#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace kiln {

/// Replaces the file at `path` with `parts`, end to end. Whatever goes wrong, a reader sees the old
/// file or the new one, and a mapping of the old one stays as it was.
void write_file(const std::filesystem::path& path, const std::vector<std::span<const std::byte>>& parts);

}  // namespace kiln
