#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace kiln {

// What a path must be before an output goes there. Each refusal is an `ArgumentError`.

/// Refuses a destination that is one of `sources`, by whatever name or link.
void check_is_not_source(const std::filesystem::path& destination,
                         const std::vector<std::filesystem::path>& sources);

enum class FileFormat : uint8_t { Kiln, Page, Timeline, Text, Database, Other };

/// Refuses an extension that stands for another format. One that stands for none, such as .bin, may hold
/// anything.
void check_extension(const std::filesystem::path& destination, FileFormat format);

}  // namespace kiln
