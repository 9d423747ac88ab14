#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace kiln {

/// Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// What a variable says if it is a word such as 0, OFF, false, no, 1 or on.
std::optional<bool> switch_variable(const char* name);

/// For one that names a file or a folder. Empty if it is not set, or is such a word.
std::string path_variable(const char* name);

}  // namespace kiln
