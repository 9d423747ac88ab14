#pragma once

#include "kiln/expr.h"

namespace kiln::ops {

// Conversions to the small floats, where a plain cast rounds to the nearest and lets a value overflow.

/// Gives the largest number of `dtype` for anything beyond it, infinity included.
Expr cast_saturating(DType dtype, const Expr& value);

enum class PowerRounding : uint8_t { Up, Down, Nearest };

/// To float8_e8m0fnu, whose numbers are the powers of two. What it lacks is NaN, unless it `saturates`.
Expr cast_to_power_of_two(const Expr& value, PowerRounding rounding, bool saturates);

}  // namespace kiln::ops
