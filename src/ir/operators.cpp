// The public spellings of the opcodes.
#include "ir/expr.h"

namespace kiln {
namespace {

bool either_is_float(const Expr& a, const Expr& b) { return is_float(a.dtype()) || is_float(b.dtype()); }

}  // namespace

Expr operator+(const Expr& a, const Expr& b) { return make(Op::Add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return make(Op::Sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return make(Op::Mul, {a, b}); }
Expr operator-(const Expr& a) { return make(Op::Neg, {a}); }
Expr operator/(const Expr& a, const Expr& b) {
  return make(either_is_float(a, b) ? Op::Div : Op::FloorDiv, {a, b});
}

Expr operator%(const Expr& a, const Expr& b) {
  if (!either_is_float(a, b)) return make(Op::FloorMod, {a, b});
  const Expr remainder = trunc_mod(a, b);
  return select((remainder != 0) & ((remainder < 0) != (b < 0)), remainder + b, remainder);
}

Expr ceil_div(const Expr& a, const Expr& b) { return (a + (adapted(b, a.dtype()) - 1)) / b; }
Expr trunc_div(const Expr& a, const Expr& b) { return make(Op::Div, {a, b}); }
Expr trunc_mod(const Expr& a, const Expr& b) { return make(Op::Rem, {a, b}); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return make(Op::Fma, {a, b, c}); }

Expr operator==(const Expr& a, const Expr& b) { return make(Op::Eq, {a, b}); }
Expr operator!=(const Expr& a, const Expr& b) { return make(Op::Ne, {a, b}); }
Expr operator<(const Expr& a, const Expr& b) { return make(Op::Lt, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return make(Op::Le, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

Expr operator&(const Expr& a, const Expr& b) { return make(Op::And, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return make(Op::Or, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return make(Op::Xor, {a, b}); }
Expr operator~(const Expr& a) { return make(Op::Not, {a}); }
Expr operator<<(const Expr& a, const Expr& count) { return make(Op::Shl, {a, count}); }
Expr operator>>(const Expr& a, const Expr& count) { return make(Op::Shr, {a, count}); }

Expr min(const Expr& a, const Expr& b) { return make(Op::Min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return make(Op::Max, {a, b}); }

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return make(Op::Select, {condition, if_true, if_false});
}
Expr if_then_else(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return make(Op::IfThenElse, {condition, if_true, if_false});
}

Expr abs(const Expr& x) { return make(Op::Abs, {x}); }
Expr floor(const Expr& x) { return make(Op::Floor, {x}); }
Expr ceil(const Expr& x) { return make(Op::Ceil, {x}); }
Expr round(const Expr& x) { return make(Op::Round, {x}); }
Expr sqrt(const Expr& x) { return make(Op::Sqrt, {x}); }
Expr exp(const Expr& x) { return make(Op::Exp, {x}); }
Expr log(const Expr& x) { return make(Op::Log, {x}); }
Expr tanh(const Expr& x) { return make(Op::Tanh, {x}); }
Expr erf(const Expr& x) { return make(Op::Erf, {x}); }
Expr sigmoid(const Expr& x) { return make(Op::Sigmoid, {x}); }
Expr sin(const Expr& x) { return make(Op::Sin, {x}); }
Expr cos(const Expr& x) { return make(Op::Cos, {x}); }
Expr pow(const Expr& base, const Expr& exponent) { return make(Op::Pow, {base, exponent}); }

}  // namespace kiln
