// What an analyzer knows, and the constant ranges that follow from it.
#include "arith/analyzer.h"

#include <bit>
#include <numeric>

#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

Range divide_range(Range a, Range b) {
  if (b.min < 0) return {};
  const auto quotient = [](int64_t x, int64_t y) {
    return std::abs(x) == Range::kInfinite ? x : floor_div(x, y);
  };
  const int64_t least = std::max<int64_t>(b.min, 1);
  const Range result{std::min(quotient(a.min, least), quotient(a.min, b.max)),
                     std::max(quotient(a.max, least), quotient(a.max, b.max))};
  return b.min == 0 ? hull(result, Range::point(0)) : result;
}

Range modulo_range(Range a, Range b) {
  if (b.min < 0) return {};
  Range result{0, b.has_max() ? b.max - 1 : b.max};
  if (a.min >= 0) result.max = std::min(result.max, a.max);
  return b.min == 0 ? hull(result, a) : result;
}

}  // namespace

Analyzer::Analyzer(const std::vector<Axis>& axes) {
  for (const auto& [var, extent] : axes) bind(var, 0, extent);
}

void Analyzer::drop_operation_ranges() {
  for (ExprMap<Range>& ranges : operation_ranges_) {
    if (!ranges.empty()) ranges.clear();
  }
}

void Analyzer::add_fact(Linear fact) {
  drop_operation_ranges();
  facts_.push_back(std::move(fact));
}

void Analyzer::forget(const Marks& marks) {
  if (narrowed_.size() > marks.narrowed || facts_.size() > marks.facts) drop_operation_ranges();
  for (; narrowed_.size() > marks.narrowed; narrowed_.pop_back()) {
    ranges_[narrowed_.back().first] = narrowed_.back().second;
  }
  facts_.resize(marks.facts);
  truths_.resize(marks.truths);
  context_ = marks.context;
}

void Analyzer::begin_learning(const Expr& lesson) {
  const auto [successor, is_new] = contexts_[context_].successors.try_emplace(lesson, contexts_.size());
  context_ = successor->second;
  if (is_new) contexts_.emplace_back();
}

void Analyzer::narrow(const Expr& atom, Range range) {
  Range& known = ranges_[atom];
  const Range both = intersect(known, range);
  // A contradiction means dead code, where any answer is right; an empty range would only confuse.
  if (both.min > both.max) return;
  drop_operation_ranges();
  narrowed_.emplace_back(atom, known);
  known = both;
}

void Analyzer::bind(const Expr& var, const Expr& start, const Expr& count) {
  if (!is_index(var) || !is_index(start)) return;
  const Linear first = canonical(start);
  const Linear trips = is_index(count) ? canonical(count) : 0;
  begin_learning(make_node(Op::Ramp, kIndex, {var, start, count}));
  const Linear self = Term{var, 1};
  if (!is_index(count)) return assume_nonnegative(self - first);
  const Linear last = first + trips - 1;
  assume_nonnegative(last - first);
  narrow(var, {range(first).min, range(last).max});
  if (!first.is_constant()) add_fact(self - first);
  if (!last.is_constant()) add_fact(last - self);
}

void Analyzer::bind(const Let& let) {
  if (!let.value.defined() || let.value->type != kIndex) return;
  if (!is_tame(let.value)) return data_.push_back(let.var);
  begin_learning(make_node(Op::Ramp, kIndex, {let.var, let.value}));
  narrow(let.var, range(let.value));
}

bool Analyzer::is_tame(const Expr& expr) const {
  if (expr->reads_memory || uses_any(expr, data_)) return false;
  constexpr int64_t kLimit = int64_t{1} << 61;
  bool tame = true;
  walk(expr, [&](const Expr& node) {
    const int64_t value = node.as_int().value_or(0);
    // A cast of a float or of an unsigned number may be anything.
    const bool may_be_huge = node->type == kIndex && (node->op == Op::Cast || node->op == Op::Bitcast) &&
                             (is_float(node->operands[0].dtype()) || size_of(node->operands[0].dtype()) == 8);
    tame = tame && !may_be_huge && -kLimit < value && value < kLimit;
  });
  return tame;
}

void Analyzer::enter(const Block& block) {
  assume(block.predicate);
  for (const Iterator& iterator : block.iterators) bind(iterator.var, 0, iterator.extent);
}

void Analyzer::assume_nonnegative(Linear fact) {
  int64_t divisor = 0;
  for (const Term& term : fact.terms()) divisor = std::gcd(divisor, term.coefficient);
  if (divisor == 0) return;
  fact = fact.split_by(divisor).first;
  if (fact.constant() < 0 && (fact.terms().size() > 1 || fact.terms()[0].atom->op == Op::Mul)) {
    // A factor of every term cannot be zero.
    for (const Expr& factor : factors_of(fact.terms()[0].atom)) {
      const bool is_common = fact.split_by(Term{factor, 1}).second.is_constant();
      if (is_common && range(factor).min == 0) assume_nonnegative(Linear::of(factor) - 1);
    }
  }
  if (fact.terms().size() > 1) return add_fact(std::move(fact));

  const auto [atom, sign] = fact.terms()[0];
  const int64_t bound = wrapping_mul(fact.constant(), -sign);
  narrow(atom, sign > 0 ? Range{.min = bound} : Range{.max = bound});
  if (const auto by = atom->op == Op::FloorDiv ? atom->operands[1].as_int() : std::nullopt; by > 0) {
    const Linear dividend = Linear::of(atom->operands[0]);
    assume_nonnegative(sign > 0 ? dividend - Linear(bound) * *by : (Linear(bound) + 1) * *by - 1 - dividend);
  }
}

void Analyzer::assume(const Expr& condition) {
  if (condition->type != kBool) return;
  for (const Expr& given : conjuncts(condition)) {
    // Memory may change while the assumption stands.
    if (given->reads_memory) continue;
    for (const Expr& part : conjuncts(simplify(given))) {
      if (!is_const(part)) begin_learning(part);
      if (!is_tame(part)) {
        truths_.push_back(part);
      } else if (const auto slack = slack_of(part)) {
        assume_nonnegative(*slack);
      } else if (part->op == Op::Eq && is_index(part->operands[0])) {
        const Linear difference = Linear::of(part->operands[0] - part->operands[1]);
        assume_nonnegative(difference);
        assume_nonnegative(difference * -1);
      } else if (!is_const(part)) {
        truths_.push_back(part);
      }
    }
  }
}

Range Analyzer::operation_range(const Expr& atom) {
  const auto operand = [&](size_t i) { return range(atom->operands[i]); };
  switch (atom->op) {
    case Op::Var: return is_dim(atom) ? Range{atom->variable().min, atom->variable().max} : Range{};
    case Op::Mul: {
      Range product = Range::point(1);
      for (const Expr& factor : factors_of(atom)) product = product * range(factor);
      return product;
    }
    case Op::FloorDiv: return divide_range(operand(0), operand(1));
    case Op::FloorMod: return modulo_range(operand(0), operand(1));
    case Op::Min:
    case Op::Max: {
      const Range a = operand(0);
      const Range b = operand(1);
      if (atom->op == Op::Min) return {std::min(a.min, b.min), std::min(a.max, b.max)};
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    }
    case Op::Xor: {
      const Range both = hull(operand(0), operand(1));
      if (both.min < 0 || !both.has_max()) return {};
      return {0, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(both.max) + 1) - 1)};
    }
    case Op::Select:
    case Op::IfThenElse: return hull(operand(1), operand(2));
    case Op::Cast: {
      const DType from = atom->operands[0].dtype();
      if (is_float(from) || size_of(from) == 8) return {};
      return {lowest_value(from).bits, highest_value(from).bits};
    }
    default: return {};
  }
}

Range Analyzer::atom_range(const Expr& atom) {
  const auto remembered = [&] {
    ExprMap<Range>& ranges = operation_ranges_[facts_.empty() ? 0 : 1];
    const auto found = ranges.find(atom);
    return found != ranges.end() ? found->second : ranges[atom] = operation_range(atom);
  };
  const Range own = atom->op == Op::Var ? operation_range(atom) : remembered();
  const auto known = ranges_.find(atom);
  if (known == ranges_.end()) return own;
  const Range both = intersect(own, known->second);
  return both.min <= both.max ? both : own;
}

Range Analyzer::termwise_range(const Linear& value) {
  Range sum = Range::point(value.constant());
  bool holds_data = false;
  for (const auto& [atom, coefficient] : value.terms()) {
    sum = sum + atom_range(atom) * Range::point(coefficient);
    holds_data |= atom->reads_memory || uses_any(atom, data_);
  }
  // Data with no bound on one side may wrap round to the other.
  const bool is_one_atom =
      value.terms().size() == 1 && value.terms()[0].coefficient == 1 && value.constant() == 0;
  return holds_data && !sum.is_finite() && !is_one_atom ? Range{} : sum;
}

Range Analyzer::range(const Linear& value) {
  Range result = termwise_range(value);
  if (value.terms().size() < 2) return result;
  // A fact may hold this very sum inside an atom, so the ranges of its atoms must do without facts.
  std::vector<Linear> facts = std::exchange(facts_, {});
  for (const Linear& fact : facts) {
    const auto& [atom, coefficient] = fact.terms()[0];
    const int64_t own = value.coefficient(atom);
    if (own == 0 || floor_mod(own, coefficient) != 0) continue;
    // value = k * fact + rest, and the fact is not negative.
    const int64_t k = floor_div(own, coefficient);
    const Range rest = termwise_range(value - fact * k);
    const Range both = intersect(result, k > 0 ? Range{.min = rest.min} : Range{.max = rest.max});
    if (both.min <= both.max) result = both;
  }
  facts_ = std::move(facts);
  return result;
}

Expr negated(const Expr& condition) {
  const std::vector<Expr>& sides = condition->operands;
  switch (condition->op) {
    case Op::And: return negated(sides[0]) | negated(sides[1]);
    case Op::Or: return negated(sides[0]) & negated(sides[1]);
    case Op::Eq: return sides[0] != sides[1];
    case Op::Ne: return sides[0] == sides[1];
    // With NaN, neither a < b nor b <= a holds.
    case Op::Lt: return is_float(sides[0].dtype()) ? ~condition : sides[1] <= sides[0];
    case Op::Le: return is_float(sides[0].dtype()) ? ~condition : sides[1] < sides[0];
    default: return ~condition;
  }
}

std::optional<Linear> slack_of(const Expr& condition) {
  const bool orders = condition->op == Op::Lt || condition->op == Op::Le;
  if (!orders || condition->reads_memory || condition->operands[0]->type != kIndex) return std::nullopt;
  return Linear::of(condition->operands[1]) - Linear::of(condition->operands[0]) -
         (condition->op == Op::Lt ? 1 : 0);
}

Stmt map_children(const Stmt& stmt, Analyzer& analyzer, StmtRewrite rewrite) {
  if (const auto* branch = stmt.as<If>()) {
    const auto under = [&](const Expr& condition, const Stmt& child) {
      if (child.empty()) return child;
      const Analyzer::Scope scope(analyzer);
      analyzer.assume(condition);
      return rewrite(child);
    };
    return If{branch->condition, under(branch->condition, branch->then),
              under(negated(branch->condition), branch->otherwise)};
  }
  const Analyzer::Scope scope(analyzer);
  if (const auto* loop = stmt.as<For>()) analyzer.bind(*loop);
  if (const auto* block = stmt.as<Block>()) {
    // An init also runs where the reduction is empty, so it may assume nothing.
    Block result = *block;
    if (!block->init.empty()) result.init = rewrite(block->init);
    analyzer.enter(*block);
    if (!block->body.empty()) result.body = rewrite(block->body);
    return result;
  }
  return map_children(stmt, [&](const Stmt& child) {
    Stmt result = rewrite(child);
    if (const auto* let = child.as<Let>()) analyzer.bind(*let);
    return result;
  });
}

}  // namespace kiln
