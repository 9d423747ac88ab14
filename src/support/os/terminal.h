#pragma once

#include <cstddef>
#include <cstdio>
#include <optional>
#include <string_view>

namespace kiln {

/// The width of the terminal behind stdout or stderr, if there is one. 0 if it does not know.
std::optional<size_t> terminal_columns(std::FILE* stream);

/// Takes no lock and has no buffer, so a signal handler may call it. A failure is ignored.
void write_to_standard_error(std::string_view text);

}  // namespace kiln
