#pragma once

#include "ir/expr.h"

namespace kiln {

/// How many steps along an axis leave the value as it is: 32 for `scale[k // 32, n]` along `k`, and 0 for
/// all.
int64_t period_along(const Expr& value, const Expr& var);

}  // namespace kiln
