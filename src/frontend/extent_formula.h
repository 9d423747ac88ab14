#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/expr.h"

namespace kiln {

/// The value of a dimension's name that is written as arithmetic, such as "past + 1" or "(height - 1)//2",
/// over `dimensions`. None if it is anything else.
std::optional<Expr> parse_extent(std::string_view text, const std::map<std::string, Expr>& dimensions);

inline bool is_formula(std::string_view name) { return name.find_first_of("+-*/") != std::string_view::npos; }

}  // namespace kiln
