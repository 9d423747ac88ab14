// Inverts index maps. An index is read as a number in a mixed radix, whose digits are taken off from the top:
// with `j` below 4, `i * 4 + j = v` gives `i = v // 4`, and leaves the equation `j = v % 4`. A variable that
// was split into a quotient and a remainder is put together again once both are known.
#include "arith/inverse.h"

#include "support/containers.h"

namespace kiln {
namespace {

struct Equation {
  Linear sum;
  Expr value;
};

class Solver {
 public:
  Solver(const std::vector<Expr>& unknowns, Analyzer& analyzer) : unknowns_(unknowns), analyzer_(analyzer) {}

  /// A guard may leave a remainder one value. It then drops out of the equations, but is known all the same.
  void note_fixed_remainders(const Expr& expr) {
    walk(expr, [&](const Expr& node) {
      if (node->op != Op::FloorMod || !uses_any(node, unknowns_)) return;
      const Linear value = analyzer_.canonical(node);
      const Expr plain = analyzer_.canonical(node->operands[0]).expr() % node->operands[1];
      if (value.is_constant() && plain->op == Op::FloorMod) learn(plain, value.expr());
    });
  }

  /// May be called again, with more equations.
  Substitution run(const std::vector<Equation>& equations) {
    append(pending_, equations);
    for (const Expr& var : unknowns_) {
      if (const Range range = analyzer_.range(var); range.is_point()) {
        known_.emplace(var, int_constant(DType::I64, range.min));
      }
    }
    for (bool progress = true; progress;) {
      progress = false;
      for (const Equation& equation : std::exchange(pending_, {})) progress |= reduce(equation);
      for (const Expr& remainder : std::exchange(remainders_, {})) progress |= rejoin(remainder);
    }
    Substitution solution = known_;
    std::erase_if(solution, [](const auto& entry) { return entry.first->op != Op::Var; });
    return solution;
  }

 private:
  /// The expression with every known part replaced by its value.
  Expr resolved(const Expr& expr) const {
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    return map_operands(expr, [&](const Expr& operand) { return resolved(operand); });
  }

  bool is_open(const Expr& expr) const { return uses_any(resolved(expr), unknowns_); }

  /// A term as `stride * factor`, where the factor is the one part that is open.
  std::optional<std::pair<Linear, Expr>> factorize(const Term& term) const {
    const std::vector<Expr> open =
        filter(factors_of(term.atom), [&](const Expr& factor) { return is_open(factor); });
    if (open.size() != 1) return std::nullopt;
    return std::pair(Linear(term).split_by(Term{open[0], 1}).first, open[0]);
  }

  /// Takes off a term whose stride is more than all the others can span.
  bool reduce(const Equation& equation) {
    const Linear open = equation.sum.select([&](const Term& term) { return is_open(term.atom); });
    const Expr value = equation.value - resolved((equation.sum - open).expr());
    for (const Term& term : open.terms()) {
      const auto parts = factorize(term);
      if (!parts) continue;
      const int64_t sign = term.coefficient < 0 ? -1 : 1;
      const Linear stride = parts->first * sign;
      const Linear rest = open - term;
      const Range rests = analyzer_.range(rest);
      if (!rests.has_min() || !analyzer_.can_prove_nonnegative(stride - 1 - (rest - rests.min))) continue;
      const Expr shifted = value - rests.min;
      const Expr divisor = resolved(stride.expr());
      learn(parts->second, shifted / divisor * sign);
      if (!rest.is_zero()) pending_.push_back({rest, shifted % divisor + rests.min});
      return true;
    }
    if (!open.is_zero()) pending_.push_back(equation);
    return false;
  }

  void learn(const Expr& atom, const Expr& value) {
    known_.emplace(atom, value);
    if (atom->op == Op::FloorMod) remainders_.push_back(atom);
  }

  /// x follows from x % c and x / c.
  bool rejoin(const Expr& remainder) {
    const Linear x = Linear::of(remainder->operands[0]);
    const Expr& divisor = remainder->operands[1];
    const Expr quotient = analyzer_.divide(x, Linear::of(divisor)).expr();
    if (is_open(quotient) || is_open(divisor)) {
      remainders_.push_back(remainder);
      return false;
    }
    pending_.push_back({x, resolved(quotient * divisor + remainder)});
    return true;
  }

  const std::vector<Expr>& unknowns_;
  Analyzer& analyzer_;
  std::vector<Equation> pending_;
  /// Known remainders whose quotients are not.
  std::vector<Expr> remainders_;
  /// Of variables, and of other atoms on the way to them.
  Substitution known_;
};

/// The numbers whose digits are among the expressions, with their values: x, from x / c and x % c. They
/// are sought before simplifying, which may cut the two digits from different parts of x.
std::vector<std::pair<Expr, Expr>> whole_numbers(const std::vector<Expr>& exprs,
                                                 const std::vector<Expr>& values) {
  std::vector<std::pair<Expr, Expr>> digits;
  std::vector<std::pair<Expr, Expr>> numbers;
  for (size_t i = 0; i < exprs.size(); ++i) {
    Expr expr = exprs[i];
    Expr value = values[i];
    bool is_joined = false;
    while (is_index(expr) && (expr->op == Op::FloorDiv || expr->op == Op::FloorMod)) {
      const Expr wanted = make(expr->op == Op::FloorDiv ? Op::FloorMod : Op::FloorDiv, expr->operands);
      const auto other =
          std::ranges::find_if(digits, [&](const auto& digit) { return equal(digit.first, wanted); });
      if (other == digits.end() || !is_const(expr->operands[1])) break;
      const Expr& radix = expr->operands[1];
      value = expr->op == Op::FloorDiv ? value * radix + other->second : other->second * radix + value;
      expr = Expr(expr->operands[0]);
      is_joined = true;
    }
    digits.emplace_back(expr, value);
    if (is_joined) numbers.emplace_back(expr, value);
  }
  return numbers;
}

}  // namespace

Substitution solve(const std::vector<Expr>& exprs, const std::vector<Expr>& values,
                   const std::vector<Expr>& unknowns, Analyzer& analyzer) {
  // The values may mention the unknowns themselves, so stand-ins take their place meanwhile.
  const std::vector<Expr> stand_ins = map(values, [](const Expr&) { return make_var("value"); });
  std::vector<Equation> equations;
  Solver solver(unknowns, analyzer);
  for (size_t i = 0; i < exprs.size(); ++i) {
    if (!is_index(exprs[i])) continue;
    equations.push_back({analyzer.canonical(exprs[i]), stand_ins[i]});
    solver.note_fixed_remainders(exprs[i]);
  }
  Substitution solution = solver.run(equations);
  if (solution.size() < unknowns.size()) {
    const auto joined = map(whole_numbers(exprs, stand_ins), [&](const auto& number) {
      return Equation{analyzer.canonical(number.first), number.second};
    });
    if (!joined.empty()) solution = solver.run(joined);
  }
  const Substitution actual = pair_up(stand_ins, values);
  for (auto& [var, value] : solution) value = substitute(value, actual);
  return solution;
}

}  // namespace kiln
