#pragma once

#include <filesystem>

#include "cli/commands.h"
#include "support/destination.h"

namespace kiln::cli {

/// Refuses, before any work is done, a destination that the command reads, that is named for another format,
/// or that cannot be written.
void check_destination(const Arguments& arguments, const std::filesystem::path& path, FileFormat format);

/// Only the first of those.
void check_is_not_read(const Arguments& arguments, const std::filesystem::path& path);

}  // namespace kiln::cli
