#pragma once

#include "kiln/expr.h"

/// Scalar functions that have no opcode, composed from those that do, so that every target has them.
/// Each keeps its relative accuracy near zero.
namespace kiln::ops::math {

/// -1, 0 or 1; NaN stays.
Expr sign(const Expr& x);

/// The remainder that has the divisor's sign, even where it is a floating-point zero.
Expr floor_remainder(const Expr& a, const Expr& b);

/// Whether `power` multiplies this exponent out.
bool is_small_whole(double exponent);

/// Avoids `pow`, which is slow, for small whole exponents and for square roots.
Expr power(const Expr& x, double exponent);

Expr log1p(const Expr& x);
Expr expm1(const Expr& x);
/// log(1 + exp(x)), which does not overflow.
Expr softplus(const Expr& x);

Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

/// A step of Kahan's summation, for sums whose order is fixed. `error` is what earlier steps have rounded
/// off.
struct RunningSum {
  Expr total;
  Expr error;
};
RunningSum add_compensated(const RunningSum& sum, const Expr& term);
/// The same with no earlier error.
RunningSum add_noting_error(const Expr& total, const Expr& term);

}  // namespace kiln::ops::math
