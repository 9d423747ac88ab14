#pragma once

#include <string>
#include <utility>

#include "kiln/array.h"

namespace kiln::cli {

/// One --value: NAME=1,2,3 or NAME=FILE.npy.
std::pair<std::string, Array> parse_value_option(const std::string& text);

}  // namespace kiln::cli
