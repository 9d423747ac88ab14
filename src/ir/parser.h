#pragma once

#include <string_view>
#include <vector>

#include "ir/stmt.h"

namespace kiln {

/// Reads IR text and verifies it. Errors start with "source:line:column".
std::vector<Function> parse_functions(std::string_view text, std::string_view source = "<text>");

/// The same, for text that holds exactly one function.
Function parse_function(std::string_view text, std::string_view source = "<text>");

}  // namespace kiln
