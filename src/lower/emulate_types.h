#pragma once

#include "ir/expr.h"

namespace kiln {

/// What the pass `emulate-types` makes of one expression. If its own type is emulated, the result is its
/// bits.
Expr with_types_emulated(const Expr& expr);

}  // namespace kiln
