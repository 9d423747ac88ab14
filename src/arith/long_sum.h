#pragma once

#include <optional>

#include "arith/linear.h"

namespace kiln {

/// A long chain of additions and subtractions, with each addend as `convert` gives it; nothing for any other
/// expression. Adding them one by one would copy the sum so far for each.
std::optional<Linear> add_up_long_sum(const Expr& sum, FunctionRef<Linear(const Expr&)> convert);

}  // namespace kiln
