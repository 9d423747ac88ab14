#pragma once

#include "ir/expr.h"

namespace kiln {

/// The length of the aligned runs along `var` in which the value stays the same: 32 for `scale[k // 32, n]`
/// along `k`. It is 0 if the value does not depend on `var`.
int64_t period_along(const Expr& value, const Expr& var);

}  // namespace kiln
