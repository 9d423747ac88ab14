// Interval arithmetic with symbolic ends. While `j` runs over [0, 4), `i * 4 + j` lies in [i * 4, i * 4 + 3].
#include "arith/bounds.h"

#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

class Bounder {
 public:
  Bounder(const std::vector<Sweep>& sweeps, Analyzer& analyzer)
      : sweeps_(sweeps), vars_(map(sweeps, &Sweep::var)), analyzer_(analyzer) {}

  std::optional<Bounds> of(const Linear& sum) {
    const Linear moving = sum.select([&](const Term& term) { return moves(term.atom); });
    Bounds total;
    for (const auto& [atom, coefficient] : moving.terms()) {
      std::optional<Bounds> part = of_atom(atom);
      if (!part) part = from_range(analyzer_.range(atom));
      if (!part) return std::nullopt;
      if (coefficient < 0) std::swap(part->min, part->max);
      const Range width = Range{0, total.width} + Range{0, part->width} * Range::point(std::abs(coefficient));
      total = {total.min + part->min * coefficient, total.max + part->max * coefficient, width.max};
    }
    // A guard may say more about the sum than the loops say about its terms.
    if (total.min.is_constant() && total.max.is_constant()) {
      total = *from_range(intersect(analyzer_.range(moving), {total.min.constant(), total.max.constant()}));
    }
    const Linear fixed = sum - moving;
    return Bounds{total.min + fixed, total.max + fixed, total.width};
  }

 private:
  bool moves(const Expr& expr) const { return expr->reads_memory || uses_any(expr, vars_); }

  static std::optional<Bounds> from_range(Range range) {
    if (!range.is_finite()) return std::nullopt;
    return Bounds{range.min, range.max, (range + range * Range::point(-1)).max};
  }

  /// Only a constant width is of use: one that grows with a dimension counts as unknown.
  Bounds between(const Linear& min, const Linear& max) {
    const Linear width = max - min;
    return {min, max, width.is_constant() ? std::max<int64_t>(width.constant(), 0) : Range::kInfinite};
  }

  std::optional<Bounds> of_variable(const Expr& var) {
    const Sweep& sweep =
        *std::ranges::find_if(sweeps_, [&](const Sweep& other) { return equal(other.var, var); });
    const auto first = of(Linear::of(sweep.start));
    const auto last = of(Linear::of(sweep.start + sweep.count - 1));
    return first && last ? std::optional(between(first->min, last->max)) : std::nullopt;
  }

  std::optional<Bounds> of_product(const Expr& atom) {
    const std::vector<Expr> moving =
        filter(factors_of(atom), [&](const Expr& factor) { return moves(factor); });
    if (moving.size() != 1) return std::nullopt;
    const Linear scale = Linear(Term{atom, 1}).split_by(Term{moving[0], 1}).first;
    const auto inner = analyzer_.range(scale).min >= 0 ? of(Linear::of(moving[0])) : std::nullopt;
    return inner ? std::optional(between(inner->min * scale, inner->max * scale)) : std::nullopt;
  }

  std::optional<Bounds> of_atom(const Expr& atom) {
    if (atom->op == Op::Var) return of_variable(atom);
    if (atom->reads_memory) return std::nullopt;
    if (atom->op == Op::Mul) return of_product(atom);
    if (!has(atom->op, OpFlag::Bounded)) return std::nullopt;

    const Linear right = Linear::of(atom->operands[1]);
    const bool divides = !moves(atom->operands[1]) && analyzer_.range(right).min > 0;
    if (atom->op == Op::FloorMod) return divides ? std::optional(between(0, right - 1)) : std::nullopt;
    const auto a = of(Linear::of(atom->operands[0]));
    const auto b = of(right);
    if (!a || !b || (atom->op == Op::FloorDiv && !divides)) return std::nullopt;
    // The ends are not in the sweeps' own range, so no fact about the sweeps may simplify them.
    const auto apply = [&](const Linear& x, const Linear& y) {
      return Analyzer().canonical(make(atom->op, {x.expr(), y.expr()}));
    };
    Bounds result = between(apply(a->min, b->min), apply(a->max, b->max));
    int64_t width = std::max(a->width, b->width);
    if (atom->op == Op::FloorDiv && width < Range::kInfinite) {
      width = ceil_div(width, analyzer_.range(right).min);
    }
    result.width = std::min(result.width, width);
    return result;
  }

  const std::vector<Sweep>& sweeps_;
  std::vector<Expr> vars_;
  Analyzer& analyzer_;
};

}  // namespace

std::optional<Bounds> bounds_of(const Expr& index, const std::vector<Sweep>& sweeps, Analyzer& analyzer) {
  if (index->type != kIndex) return std::nullopt;
  return Bounder(sweeps, analyzer).of(analyzer.canonical(index));
}

Expr holds_throughout(const Expr& condition, const std::vector<Sweep>& sweeps, Analyzer& analyzer) {
  if (condition->reads_memory || condition->type != kBool) return false;
  if (!uses_any(condition, map(sweeps, &Sweep::var))) return condition;
  if (condition->op == Op::And || condition->op == Op::Or) {
    return map_operands(condition,
                        [&](const Expr& side) { return holds_throughout(side, sweeps, analyzer); });
  }
  const auto slack = analyzer.is_tame(condition) ? slack_of(condition) : std::nullopt;
  const auto bounds = slack ? bounds_of(slack->expr(), sweeps, analyzer) : std::nullopt;
  return bounds ? bounds->min.expr() >= 0 : Expr(false);
}

}  // namespace kiln
