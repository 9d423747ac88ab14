#pragma once

#include <optional>

#include "ir/expr.h"

namespace kiln {

// Index algebra with no context but the ranges of symbolic dimensions. `Analyzer` adds loops and guards.

/// The canonical form: equal sums of products come out structurally equal.
Expr simplify(const Expr& expr);

/// False means "no" or "unknown".
bool can_prove(const Expr& condition);
bool can_prove_equal(const Expr& a, const Expr& b);
bool can_prove_equal(const Shape& a, const Shape& b);

/// `a / b`, if it divides as a polynomial: (batch * seq * 768) / (batch * 12) is seq * 64.
std::optional<Expr> exact_quotient(const Expr& a, const Expr& b);

}  // namespace kiln
