#pragma once

#include <filesystem>

#include "kiln/array.h"

namespace kiln {

/// The bytes of a file, read-only and aligned to a page. The array owns the mapping. Errors name the path.
/// Later writes to the file show in it, so what must last takes `read_file` instead.
Array map_file(const std::filesystem::path& path);

}  // namespace kiln
