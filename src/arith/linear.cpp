#include "arith/linear.h"

#include "arith/long_sum.h"
#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Beyond this a product of sums is left unexpanded, or a long chain of them would explode.
constexpr size_t kMaxExpandedTerms = 32;

Expr product_of(std::vector<Expr> factors) {
  std::ranges::sort(factors, [](const Expr& a, const Expr& b) { return compare(a, b) < 0; });
  Expr product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) product = make_node(Op::Mul, kIndex, {product, factors[i]});
  return product;
}

bool divides(int64_t divisor, int64_t value) { return floor_mod(value, divisor) == 0; }

std::optional<Linear> divide_term(const Term& term, const Term& divisor) {
  if (!divides(divisor.coefficient, term.coefficient)) return std::nullopt;
  if ((divisor.atom->variable_bits & ~term.atom->variable_bits) != 0) return std::nullopt;
  if (term.atom->op != Op::Mul) {
    if (!equal(term.atom, divisor.atom)) return std::nullopt;
    return floor_div(term.coefficient, divisor.coefficient);
  }
  std::vector<Expr> rest = factors_of(term.atom);
  for (const Expr& factor : factors_of(divisor.atom)) {
    const auto found = std::ranges::find_if(rest, [&](const Expr& other) { return equal(other, factor); });
    if (found == rest.end()) return std::nullopt;
    rest.erase(found);
  }
  const int64_t coefficient = floor_div(term.coefficient, divisor.coefficient);
  return rest.empty() ? Linear(coefficient) : Linear(Term{product_of(rest), coefficient});
}

void gather_factors(const Expr& atom, std::vector<Expr>& factors) {
  if (atom->op != Op::Mul) return factors.push_back(atom);
  for (const Expr& operand : atom->operands) gather_factors(operand, factors);
}

/// Whether it is a product as `product_of` makes them, and so an atom as it stands.
bool is_ordered_product(const Expr& expr) {
  const auto is_factor = [](const Expr& part) {
    return part->op != Op::Const && part->op != Op::Neg && !has(part->op, OpFlag::Polynomial);
  };
  const Expr& rest = expr->operands[0];
  const Expr& last = expr->operands[1];
  if (!is_factor(last)) return false;
  if (rest->op != Op::Mul) return is_factor(rest) && compare(rest, last) <= 0;
  return is_ordered_product(rest) && compare(rest->operands[1], last) <= 0;
}

uint64_t magnitude(int64_t value) { return value < 0 ? -static_cast<uint64_t>(value) : value; }

}  // namespace

std::vector<Expr> factors_of(const Expr& atom) {
  std::vector<Expr> factors;
  factors.reserve(atom->op == Op::Mul ? 4 : 1);
  gather_factors(atom, factors);
  return factors;
}

Linear::Linear(Term term) {
  if (term.coefficient != 0) terms_.push_back(std::move(term));
}

Linear Linear::of(const Expr& expr) {
  if (auto sum = add_up_long_sum(expr, [](const Expr& addend) { return of(addend); })) return *std::move(sum);
  const std::vector<Expr>& operands = expr->operands;
  switch (expr->op) {
    case Op::Const: return expr->value().bits;
    case Op::Add: return of(operands[0]) + of(operands[1]);
    case Op::Sub: return of(operands[0]) - of(operands[1]);
    case Op::Mul:
      return expr->type == kIndex && is_ordered_product(expr) ? Term{expr, 1}
                                                              : of(operands[0]) * of(operands[1]);
    case Op::Neg: return of(operands[0]) * -1;
    default: return Term{expr, 1};
  }
}

Expr Linear::expr() const {
  const auto number = [](int64_t value) { return make_const(DType::I64, {value}); };
  std::vector<Term> terms = terms_;
  const auto weight = [](const Term& term) {
    return std::tuple(term.coefficient > 0, term.atom->op == Op::Mul, magnitude(term.coefficient));
  };
  std::ranges::sort(terms, [&](const Term& a, const Term& b) {
    return weight(a) != weight(b) ? weight(a) > weight(b) : compare(a.atom, b.atom) < 0;
  });
  // "3 - i" rather than "i * -1 + 3".
  const bool constant_leads = terms.empty() || (terms[0].coefficient < 0 && constant_ != 0);
  Expr sum = constant_leads ? number(constant_) : Expr();
  const auto add = [&](int64_t coefficient, const auto& scale) {
    if (!sum.defined()) {
      sum = scale(coefficient);
    } else {
      sum = make_node(coefficient < 0 ? Op::Sub : Op::Add, kIndex,
                      {sum, scale(static_cast<int64_t>(magnitude(coefficient)))});
    }
  };
  for (const Term& term : terms) {
    add(term.coefficient, [&](int64_t by) {
      return by == 1 ? term.atom : make_node(Op::Mul, kIndex, {term.atom, number(by)});
    });
  }
  if (!constant_leads && constant_ != 0) add(constant_, number);
  return sum;
}

int64_t Linear::coefficient(const Expr& atom) const {
  const auto found = std::ranges::find_if(terms_, [&](const Term& term) { return equal(term.atom, atom); });
  return found == terms_.end() ? 0 : found->coefficient;
}

Linear Linear::select(FunctionRef<bool(const Term&)> keep) const {
  Linear kept;
  kept.terms_ = filter(terms_, keep);
  return kept;
}

std::pair<Linear, Linear> Linear::split_by(const Linear& divisor) const {
  Linear quotient;
  if (divisor.is_constant()) {
    const int64_t by = divisor.constant_;
    quotient = select([&](const Term& term) { return divides(by, term.coefficient); });
    for (Term& term : quotient.terms_) term.coefficient = floor_div(term.coefficient, by);
    quotient.constant_ = floor_div(constant_, by);
  } else {
    const auto degree = [](const Term& term) { return factors_of(term.atom).size(); };
    const Term& leading = *std::ranges::max_element(divisor.terms_, {}, degree);
    for (const Term& term : terms_) {
      if (const auto part = divide_term(term, leading)) quotient = quotient + *part;
    }
  }
  if (quotient.is_zero()) return {quotient, *this};
  return {quotient, *this - quotient * divisor};
}

Linear Linear::scaled(int64_t factor) const {
  Linear result(wrapping_mul(constant_, factor));
  result.terms_.reserve(terms_.size());
  for (const auto& [atom, coefficient] : terms_) {
    if (const int64_t product = wrapping_mul(coefficient, factor)) result.terms_.push_back({atom, product});
  }
  return result;
}

Linear operator+(const Linear& a, const Linear& b) {
  Linear sum(wrapping_add(a.constant_, b.constant_));
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto left = a.terms_.begin();
  auto right = b.terms_.begin();
  while (left != a.terms_.end() && right != b.terms_.end()) {
    const int order = compare(left->atom, right->atom);
    if (order != 0) {
      sum.terms_.push_back(order < 0 ? *left++ : *right++);
      continue;
    }
    if (const int64_t both = wrapping_add(left->coefficient, right->coefficient)) {
      sum.terms_.push_back({left->atom, both});
    }
    ++left;
    ++right;
  }
  sum.terms_.insert(sum.terms_.end(), left, a.terms_.end());
  sum.terms_.insert(sum.terms_.end(), right, b.terms_.end());
  return sum;
}

Linear operator*(const Linear& a, const Linear& b) {
  if (b.is_constant()) return a.scaled(b.constant_);
  if (a.is_constant()) return b.scaled(a.constant_);
  if ((a.terms_.size() + 1) * (b.terms_.size() + 1) > kMaxExpandedTerms) {
    return Term{make_node(Op::Mul, kIndex, {a.expr(), b.expr()}), 1};
  }
  Linear product = a.scaled(b.constant_) + (b - b.constant_).scaled(a.constant_);
  for (const Term& x : a.terms_) {
    for (const Term& y : b.terms_) {
      const Expr atom = product_of(concatenated(factors_of(x.atom), factors_of(y.atom)));
      product = product + Term{atom, wrapping_mul(x.coefficient, y.coefficient)};
    }
  }
  return product;
}

}  // namespace kiln
