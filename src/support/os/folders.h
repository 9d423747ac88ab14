#pragma once

#include <filesystem>

namespace kiln {

// When one of these returns false, `last_system_error` says why.

/// Makes whatever is missing of the path, for its owner alone.
bool make_private_folder(const std::filesystem::path& folder);

/// Whether this process may add files there. An empty path is the working folder.
bool can_write_in(const std::filesystem::path& folder);

}  // namespace kiln
