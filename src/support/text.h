#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

bool is_utf8(std::string_view text);

/// The length in bytes of the character at the front of `text`. It is 0 for a byte that is not UTF-8, and for
/// a character that would command a terminal or reorder the text around it.
size_t printable_length(std::string_view text);

/// The parts of `text` between separators, other than the empty ones.
std::vector<std::string> split_at(char separator, std::string_view text);

enum class Newlines : uint8_t { Escape, Keep };

/// Names come from models, so such bytes are spelt out, as in "\x1b", before they reach a terminal or a log.
std::string printable(std::string_view text, Newlines newlines = Newlines::Escape);

}  // namespace kiln
