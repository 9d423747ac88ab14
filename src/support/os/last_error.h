#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace kiln {

/// The system's words for the last call that failed on this thread.
inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace kiln
