#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace kiln {

/// The width of the terminal that is the standard error, if it is one. 0 if it does not know.
std::optional<size_t> terminal_columns();

/// Takes no lock and has no buffer, so a signal handler may call it. A failure is ignored.
void write_to_standard_error(std::string_view text);

}  // namespace kiln
