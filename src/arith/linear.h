#pragma once

#include <optional>
#include <vector>

#include "ir/expr.h"
#include "support/function_ref.h"

namespace kiln {

/// `coefficient * atom`. An atom is anything that is not a sum, or a product of such things in order.
struct Term {
  Expr atom;
  int64_t coefficient;
};

/// An int64 expression as a constant plus terms with distinct atoms: the canonical sum of products.
/// Arithmetic wraps, as the program's does.
class Linear {
 public:
  Linear(int64_t constant = 0) : constant_(constant) {}
  Linear(Term term);

  /// Expands sums and products, and leaves other operations as they are.
  static Linear of(const Expr& expr);

  /// The largest coefficient comes first, so that an address reads from outer to inner.
  Expr expr() const;

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  bool is_zero() const { return terms_.empty() && constant_ == 0; }
  int64_t coefficient(const Expr& atom) const;

  /// The terms that satisfy `keep`, with no constant.
  Linear select(FunctionRef<bool(const Term&)> keep) const;

  /// The `q` and `r` of `*this = q * divisor + r`, where `q` takes each term that the divisor's leading
  /// term divides.
  std::pair<Linear, Linear> split_by(const Linear& divisor) const;

  friend Linear operator+(const Linear& a, const Linear& b);
  friend Linear operator*(const Linear& a, const Linear& b);
  friend Linear operator-(const Linear& a, const Linear& b) { return a + b * -1; }

 private:
  Linear scaled(int64_t factor) const;

  std::vector<Term> terms_;
  int64_t constant_ = 0;
};

std::vector<Expr> factors_of(const Expr& atom);

}  // namespace kiln
