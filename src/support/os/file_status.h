// What std::filesystem cannot tell of a file, or not in one look.
#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>

namespace kiln {

/// Changes when the file does. Empty if there is no such file.
std::string stamp_of(const std::filesystem::path& path);

struct RegularFile {
  uint64_t bytes = 0;
  std::timespec modified{};
};

/// Nothing if the path names anything else, such as a link.
std::optional<RegularFile> regular_file_at(const std::filesystem::path& path);

/// Sets the file's times to now, if it may. They are to the nanosecond, which the file system's own clock is
/// not.
void touch(const std::filesystem::path& path);

}  // namespace kiln
