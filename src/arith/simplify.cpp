// The simplifier. An index becomes a canonical sum of products, whose atoms may be divisions, remainders,
// minima and maxima. A comparison of indices is decided, or else written with its loop variables on one side
// and their bound on the other. Floating-point arithmetic is never rearranged.
#include "arith/simplify.h"

#include "arith/analyzer.h"
#include "arith/long_sum.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool uses_only_dims(const Term& term) { return std::ranges::all_of(variables_of(term.atom), is_dim); }

/// Splits a sum into its loop variables, with the largest coefficient made positive, and what bounds them.
struct Sides {
  Linear varying;
  Linear bound;
  bool flipped;

  explicit Sides(const Linear& sum) : varying(sum.select(std::not_fn(uses_only_dims))) {
    if (varying.is_constant()) varying = sum - sum.constant();
    const Term leading = std::ranges::max(varying.terms(), {}, [](const Term& term) {
      return std::abs(static_cast<double>(term.coefficient));
    });
    flipped = leading.coefficient < 0;
    bound = (varying - sum) * (flipped ? -1 : 1);
    varying = varying * (flipped ? -1 : 1);
  }
};

}  // namespace

Linear Analyzer::extreme(Op op, const Linear& a, const Linear& b) {
  if (can_prove_nonnegative(b - a)) return op == Op::Min ? a : b;
  if (can_prove_nonnegative(a - b)) return op == Op::Min ? b : a;
  const Expr left = a.expr();
  const Expr right = b.expr();
  return pinned(compare(left, right) > 0 ? make(op, {left, right}) : make(op, {right, left}));
}

Linear Analyzer::canonical_operation(const Expr& index) {
  if (const auto sum = add_up_long_sum(index, [&](const Expr& addend) { return canonical(addend); })) {
    return recombine(*sum);
  }
  const auto operand = [&](size_t i) { return canonical(index->operands[i]); };
  switch (index->op) {
    case Op::Const:
    case Op::Var: return pinned(index);
    case Op::Add: return recombine(operand(0) + operand(1));
    case Op::Sub: return recombine(operand(0) - operand(1));
    case Op::Mul: return operand(0) * operand(1);
    case Op::Neg: return operand(0) * -1;
    case Op::Select:
    case Op::IfThenElse: return Linear::of(simplify_choice(index));
    default: break;
  }
  if ((has(index->op, OpFlag::Divides) || has(index->op, OpFlag::Bounded)) && is_tame(index)) {
    const Linear a = operand(0);
    const Linear b = operand(1);
    if (index->op == Op::Min || index->op == Op::Max) return extreme(index->op, a, b);
    // Truncation is flooring where nothing is negative.
    if (has(index->op, OpFlag::Floors) || (range(a).min >= 0 && range(b).min >= 0)) {
      return index->op == Op::FloorDiv || index->op == Op::Div ? divide(a, b) : modulo(a, b);
    }
  }
  return Linear::of(map_operands(index, [&](const Expr& part) { return simplify(part); }));
}

Expr Analyzer::is_nonnegative(Linear value) {
  if (can_prove_nonnegative(value)) return true;
  if (can_prove_nonnegative(-1 - value)) return false;
  if (value.is_constant()) return value.constant() >= 0;
  // Low digits cannot change the sign: i * 16 + j < 64 says nothing about a j below 16.
  if (const auto digits = split_digits(value, 0)) return is_nonnegative(digits->high);
  const Sides sides(value);
  return sides.flipped ? sides.varying.expr() < (sides.bound + 1).expr()
                       : sides.bound.expr() <= sides.varying.expr();
}

Expr Analyzer::is_zero(const Linear& value) {
  Expr at_least = is_nonnegative(value);
  Expr at_most = is_nonnegative(value * -1);
  if (is_const(at_least) || is_const(at_most)) return at_least & at_most;
  const Sides sides(value);
  return sides.varying.expr() == sides.bound.expr();
}

Expr Analyzer::simplify_condition(const Expr& condition) {
  const std::vector<Expr>& sides = condition->operands;
  Expr result;
  if (condition->op == Op::And || condition->op == Op::Or) {
    // The right side matters only where the left one has not decided. But it runs everywhere, so its
    // reads must stay in bounds there too.
    const Expr left = simplify(sides[0]);
    const Scope scope(*this);
    if (!sides[1]->reads_memory) assume(condition->op == Op::And ? left : negated(left));
    result = make(condition->op, {left, simplify(sides[1])});
  } else if (condition->op == Op::Not) {
    result = negated(simplify(sides[0]));
  } else if (has(condition->op, OpFlag::Compares) && is_index(sides[0]) && is_tame(condition)) {
    const Linear difference = recombine(canonical(sides[1]) - canonical(sides[0]));
    const bool is_equality = condition->op == Op::Eq || condition->op == Op::Ne;
    result =
        is_equality ? is_zero(difference) : is_nonnegative(difference - (condition->op == Op::Lt ? 1 : 0));
    if (condition->op == Op::Ne) result = negated(result);
  } else {
    result = map_operands(condition, [&](const Expr& part) { return simplify(part); });
  }
  for (const Expr& truth : truths_) {
    if (equal(truth, result)) return true;
    if (equal(negated(truth), result)) return false;
  }
  return result;
}

Expr Analyzer::simplify_choice(const Expr& choice) {
  const Expr condition = simplify(choice->operands[0]);
  if (is_const(condition)) return simplify(choice->operands[is_true(condition) ? 1 : 2]);
  const auto side = [&](size_t i) {
    // Both sides of a Select run, so neither may count on the condition.
    if (choice->op == Op::Select || condition->reads_memory) return simplify(choice->operands[i]);
    const Scope scope(*this);
    assume(i == 1 ? condition : negated(condition));
    return simplify(choice->operands[i]);
  };
  return make(choice->op, {condition, side(1), side(2)});
}

Expr Analyzer::simplify_afresh(const Expr& expr) {
  if (expr->op == Op::Select || expr->op == Op::IfThenElse) return simplify_choice(expr);
  if (expr->type == kIndex) return canonical_operation(expr).expr();
  if (expr->type == kBool) return simplify_condition(expr);
  return map_operands(expr, [&](const Expr& part) { return simplify(part); });
}

Expr Analyzer::simplify(const Expr& expr) {
  if (is_const(expr)) return expr;
  const ExprMap<Expr>& known = contexts_[context_].simplified;
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  const Expr result = simplify_afresh(expr);
  return contexts_[context_].simplified[expr] = result;
}

std::vector<Expr> Analyzer::simplify(const std::vector<Expr>& exprs) {
  return map(exprs, [&](const Expr& expr) { return simplify(expr); });
}

Linear Analyzer::canonical(const Expr& index) {
  // A short sum is quicker done again than looked up and taken apart.
  constexpr int kShort = 8;
  const bool is_sum = has(index->op, OpFlag::Polynomial) && index->size <= kShort;
  if (index->type == kIndex && (is_sum || index->operands.empty())) return canonical_operation(index);
  return Linear::of(simplify(cast(DType::I64, index)));
}

Expr simplify(const Expr& expr) { return Analyzer().simplify(expr); }
bool can_prove(const Expr& condition) { return Analyzer().can_prove(condition); }
bool can_prove_equal(const Expr& a, const Expr& b) { return equal(a, b) || can_prove(a == b); }

bool can_prove_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) { return can_prove_equal(x, y); });
}

std::optional<Expr> exact_quotient(const Expr& a, const Expr& b) {
  Analyzer analyzer;
  const Linear divisor = analyzer.canonical(b);
  if (divisor.is_zero()) return std::nullopt;
  const auto [quotient, remainder] = analyzer.canonical(a).split_by(divisor);
  return remainder.is_zero() ? std::optional(quotient.expr()) : std::nullopt;
}

}  // namespace kiln
