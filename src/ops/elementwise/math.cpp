#include "ops/elementwise/math.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace kiln::ops::math {
namespace {

using std::numbers::ln2, std::numbers::pi;

// Beyond this, x * x + 1 is x * x in any precision.
constexpr double kHuge = 0x1p28;

// x^n for n >= 1, by squaring.
Expr whole_power(const Expr& x, int n) {
  if (n == 1) return x;
  const Expr half = whole_power(x, n / 2);
  return n % 2 == 0 ? half * half : half * half * x;
}

// For 0 <= x <= 1. Half the angle has a tangent below 0.42, where the Taylor series converges quickly.
Expr small_atan(const Expr& x) {
  const Expr t = x / (sqrt(x * x + 1) + 1);
  const int terms = x.dtype() == DType::F64 ? 20 : 9;
  Expr series = constant(x.dtype(), 2.0 / (2 * terms - 1));
  for (int n = terms - 2; n >= 0; --n) series = 2.0 / (2 * n + 1) - series * (t * t);
  return series * t;
}

// The angle of the point (x, y), for x >= 0 and y >= 0.
Expr angle(const Expr& x, const Expr& y) {
  const Expr to_nearer_axis = small_atan(min(x, y) / max(x, y));
  return select(y > x, constant(x.dtype(), pi / 2), constant(x.dtype(), 0)) +
         select(y > x, constant(x.dtype(), -1), constant(x.dtype(), 1)) * to_nearer_axis;
}

}  // namespace

Expr sign(const Expr& x) {
  const Expr one = constant(x.dtype(), 1);
  return is_unsigned(x.dtype()) ? min(x, one) : select(x > 0, one, select(x < 0, -one, x));
}

Expr floor_remainder(const Expr& a, const Expr& b) {
  return is_float(a.dtype()) ? sign(b) * abs(a % b) : a % b;
}

bool is_small_whole(double exponent) { return std::abs(exponent) <= 8 && exponent == std::trunc(exponent); }

Expr power(const Expr& x, double exponent) {
  if (exponent == 0) return constant(x.dtype(), 1);
  if (std::abs(exponent) == 0.5) {
    // Unlike a square root, a power is positive for -0 and for minus infinity.
    const Expr root = select(x == -std::numeric_limits<double>::infinity(), -x, abs(sqrt(x)));
    return exponent > 0 ? root : 1 / root;
  }
  if (!is_small_whole(exponent)) return pow(x, constant(x.dtype(), exponent));
  return whole_power(exponent < 0 ? 1 / x : x, static_cast<int>(std::abs(exponent)));
}

RunningSum add_noting_error(const Expr& total, const Expr& term) {
  const Expr sum = total + term;
  // Near infinity, looking for the error may overflow or give NaN.
  const Expr error = term - (sum - total);
  return {sum, select(abs(error) < std::numeric_limits<double>::infinity(), error, 0)};
}

RunningSum add_compensated(const RunningSum& sum, const Expr& term) {
  return add_noting_error(sum.total, term + sum.error);
}

// log1p and expm1 use Kahan's trick: the quotient of x and what x became in u undoes the error of rounding u.
Expr log1p(const Expr& x) {
  const Expr u = x + 1;
  return select(u == 1, x, log(u) * select(x > 1, 1, x / (u - 1)));
}

Expr expm1(const Expr& x) {
  const Expr u = exp(x);
  return select(u == 1, x, (u - 1) * select(abs(x) > 1, 1, x / log(u)));
}

Expr softplus(const Expr& x) { return max(x, 0) + log1p(exp(-abs(x))); }

Expr tan(const Expr& x) { return sin(x) / cos(x); }

Expr asin(const Expr& x) { return sign(x) * angle(sqrt((1 - x) * (1 + x)), abs(x)); }

Expr acos(const Expr& x) { return angle(sqrt(1 + x), sqrt(1 - x)) * 2; }

Expr atan(const Expr& x) { return sign(x) * angle(constant(x.dtype(), 1), abs(x)); }

Expr sinh(const Expr& x) { return tanh(x) * cosh(x); }

Expr cosh(const Expr& x) {
  // exp(x) overflows a little before its half does.
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / (root * root);
}

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  return sign(x) * select(a > kHuge, log(a) + ln2, log1p(a + a * a / (sqrt(a * a + 1) + 1)));
}

Expr acosh(const Expr& x) {
  return select(x > kHuge, log(x) + ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Expr atanh(const Expr& x) { return (log1p(x) - log1p(-x)) * 0.5; }

}  // namespace kiln::ops::math
