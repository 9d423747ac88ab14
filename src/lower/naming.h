#pragma once

#include "ir/expr.h"

namespace kiln {

/// Whether a pass may put a let's name in place of the expression. Ramps and broadcasts stay in sight,
/// because they decide how a vector is loaded.
inline bool is_worth_a_name(const Expr& expr) {
  return expr->op == Op::Load || has(expr->op, OpFlag::Lanewise);
}

}  // namespace kiln
