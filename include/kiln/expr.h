#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

struct ExprNode;

/// An immutable scalar expression.
///
/// Operands must have one type: nothing is promoted. Only a C++ literal adapts to the other operand;
/// left alone, it is an int64 or a float32.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  template <std::integral T>
  Expr(T value) : Expr(std::same_as<T, bool> ? boolean(value != 0) : integer(static_cast<int64_t>(value))) {}
  Expr(double value);

  bool defined() const { return node_ != nullptr; }
  DType dtype() const;

  /// The value, if this is an integer or boolean constant.
  std::optional<int64_t> as_int() const;

  /// For Kiln's own use: the node's type is not installed.
  const ExprNode* operator->() const { return node_.get(); }

 private:
  static Expr boolean(bool value);
  static Expr integer(int64_t value);

  std::shared_ptr<const ExprNode> node_;
};

/// A size for each dimension: int64 expressions over constants and `dim`s.
using Shape = std::vector<Expr>;
using Indices = std::vector<Expr>;

std::string to_string(const Expr& expr);

/// A size that is known only when the program runs, and lies in [min, max].
Expr dim(std::string name, int64_t min = 0, int64_t max = std::numeric_limits<int32_t>::max());

Expr constant(DType dtype, double value);
Expr int_constant(DType dtype, int64_t value);

/// Floats go to integers by truncation, and saturate; NaN gives 0. Any non-zero value is true.
Expr cast(DType dtype, const Expr& value);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);

/// Integer division floors, as indices want. A zero divisor gives 0, and leaves `a` as the remainder.
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);

/// Division towards zero, and its remainder (C's `fmod` for floats).
Expr trunc_div(const Expr& a, const Expr& b);
Expr trunc_mod(const Expr& a, const Expr& b);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);

/// Logical on booleans, and bitwise on integers. Both sides are evaluated.
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);

/// The count is taken modulo the type's width.
Expr operator<<(const Expr& a, const Expr& count);
Expr operator>>(const Expr& a, const Expr& count);

/// NaN in either operand gives NaN.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

/// Evaluates both sides.
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

/// Evaluates only the side that is chosen, so the condition may guard a read, as in padding.
Expr if_then_else(const Expr& condition, const Expr& if_true, const Expr& if_false);

Expr abs(const Expr& x);
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
/// Halves go to the even neighbour.
Expr round(const Expr& x);
Expr sqrt(const Expr& x);
Expr exp(const Expr& x);
Expr log(const Expr& x);
Expr tanh(const Expr& x);
Expr erf(const Expr& x);
Expr sigmoid(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr pow(const Expr& base, const Expr& exponent);

}  // namespace kiln
