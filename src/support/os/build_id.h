#pragma once

#include <string>

namespace kiln {

/// Names the exact build of the program or the shared library that holds `address`.
std::string build_id_at(const void* address);

}  // namespace kiln
