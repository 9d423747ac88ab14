#pragma once

#include "ir/expr.h"

namespace kiln {

// Float32 results that are right although the device's own division and square root are a few ulps off.

/// `a / b`, correctly rounded wherever the operands and the result are normal numbers.
Expr exact_quotient_of(const Expr& a, const Expr& b);

/// `sqrt(x)`, exact where that is a whole number.
Expr exact_root_of(const Expr& x);

}  // namespace kiln
