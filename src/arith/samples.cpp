#include "arith/samples.h"

#include <algorithm>

#include "support/containers.h"
#include "support/integer.h"

namespace kiln {
namespace {

/// Keeps products of several values far from overflow.
constexpr int64_t kWidestDraw = 600;

/// Whether it is index arithmetic, with nothing in it whose value would depend on data.
bool can_evaluate(const Expr& expr) {
  if (is_float(expr.dtype()) || (expr->op == Op::Cast && size_of(expr.dtype()) < 4)) return false;
  switch (expr->op) {
    case Op::Const: return true;
    case Op::Var: return expr->type == kIndex;
    // The values are small, so no cast between integers changes one.
    case Op::Cast:
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::FloorDiv:
    case Op::FloorMod:
    case Op::Min:
    case Op::Max:
    case Op::Lt:
    case Op::Le:
    case Op::Eq:
    case Op::Ne:
    case Op::And:
    case Op::Or:
    case Op::Select: return std::ranges::all_of(expr->operands, can_evaluate);
    default: return false;
  }
}

bool can_evaluate_sum(const Linear& sum) {
  // Beyond this an expression may share so many parts that a plain walk would not end.
  constexpr int kLargest = 2000;
  return std::ranges::all_of(
      sum.terms(), [](const Term& term) { return term.atom->size < kLargest && can_evaluate(term.atom); });
}

/// Dimensions are drawn first, and then loop variables from the outermost, which is usually the oldest.
bool is_drawn_before(const Expr& a, const Expr& b) {
  return std::pair(!is_dim(a), a->variable().id) < std::pair(!is_dim(b), b->variable().id);
}

}  // namespace

Samples::Samples(const std::vector<Linear>& facts, ExprMap<Range> ranges) : ranges_(std::move(ranges)) {
  std::vector<Expr> bounded;
  for (const auto& [atom, range] : ranges_) {
    if (atom->op != Op::Var && (range.has_min() || range.has_max())) bounded.push_back(atom);
  }
  std::ranges::sort(bounded, [](const Expr& a, const Expr& b) { return compare(a, b) < 0; });
  const auto is_usable = [](const Expr& atom) { return can_evaluate_sum(Term{atom, 1}); };
  if (!std::ranges::all_of(facts, can_evaluate_sum) || !std::ranges::all_of(bounded, is_usable)) return;

  for (const Linear& fact : facts) note_bound(fact);
  valid_.set();
  const auto require = [&](const Values& values, Range range) {
    for (size_t i = 0; i < kCount; ++i) {
      if (values[i] < range.min || values[i] > range.max) valid_.reset(i);
    }
  };
  for (const Linear& fact : facts) require(evaluate(fact), {.min = 0});
  for (const Expr& atom : bounded) require(evaluate(atom), ranges_.at(atom));
}

bool Samples::is_ever_negative(const Linear& value) {
  if (valid_.none() || !can_evaluate_sum(value)) return false;
  const Values values = evaluate(value);
  for (size_t i = 0; i < kCount; ++i) {
    if (valid_[i] && values[i] < 0) return true;
  }
  return false;
}

/// A fact that is linear in its last variable steers that variable's draw. Others only reject points.
void Samples::note_bound(const Linear& fact) {
  std::vector<Expr> vars;
  for (const Term& term : fact.terms()) append(vars, variables_of(term.atom));
  if (vars.empty()) return;
  const Expr last = std::ranges::max(vars, is_drawn_before);
  const int64_t slope = fact.coefficient(last);
  if (slope != 0 && std::ranges::count_if(vars, [&](const Expr& var) { return equal(var, last); }) == 1) {
    bounds_[last].push_back({slope, fact - Term{last, slope}});
  }
}

Samples::Values Samples::evaluate(const Linear& sum) {
  Values total;
  total.fill(sum.constant());
  for (const auto& [atom, coefficient] : sum.terms()) {
    const Values& values = evaluate(atom);
    for (size_t i = 0; i < kCount; ++i)
      total[i] = wrapping_add(total[i], wrapping_mul(values[i], coefficient));
  }
  return total;
}

const Samples::Values& Samples::evaluate(const Expr& expr) {
  if (const auto found = values_.find(expr); found != values_.end()) return found->second;
  const Values values = expr->op == Op::Var ? draw(expr) : evaluate_operation(expr);
  return values_.emplace(expr, values).first->second;
}

Samples::Values Samples::evaluate_operation(const Expr& expr) {
  Values result;
  if (is_const(expr)) {
    result.fill(expr->value().bits);
    return result;
  }
  const Values& a = evaluate(expr->operands[0]);
  if (expr->op == Op::Cast) return a;
  const Values& b = evaluate(expr->operands[1]);
  const auto pointwise = [&](const auto& operation) {
    std::ranges::transform(a, b, result.begin(), operation);
    return result;
  };
  switch (expr->op) {
    case Op::Add: return pointwise(wrapping_add);
    case Op::Sub: return pointwise([](int64_t x, int64_t y) { return wrapping_add(x, wrapping_mul(y, -1)); });
    case Op::Mul: return pointwise(wrapping_mul);
    case Op::FloorDiv: return pointwise(floor_div);
    case Op::FloorMod: return pointwise(floor_mod);
    case Op::Min: return pointwise(std::ranges::min);
    case Op::Max: return pointwise(std::ranges::max);
    case Op::Lt: return pointwise(std::less());
    case Op::Le: return pointwise(std::less_equal());
    case Op::Eq: return pointwise(std::equal_to());
    case Op::Ne: return pointwise(std::not_equal_to());
    case Op::And: return pointwise(std::bit_and());
    case Op::Or: return pointwise(std::bit_or());
    case Op::Select: break;
    default: KILN_UNREACHABLE();
  }
  const Values& otherwise = evaluate(expr->operands[2]);
  for (size_t i = 0; i < kCount; ++i) result[i] = a[i] != 0 ? b[i] : otherwise[i];
  return result;
}

Samples::Values Samples::draw(const Expr& var) {
  Range range = is_dim(var) ? Range{var->variable().min, var->variable().max} : Range{};
  if (const auto known = ranges_.find(var); known != ranges_.end()) range = intersect(range, known->second);
  std::array<Range, kCount> ranges;
  ranges.fill(range);
  for (const auto& [slope, rest] : bounds_[var]) {
    const Values rests = evaluate(rest);
    for (size_t i = 0; i < kCount; ++i) {
      const int64_t quotient = floor_div(rests[i], std::abs(slope));
      const Range both = intersect(ranges[i], slope > 0 ? Range{.min = -quotient} : Range{.max = quotient});
      // Otherwise the fact will reject this point.
      if (both.min <= both.max) ranges[i] = both;
    }
  }
  Values values;
  std::ranges::transform(ranges, values.begin(),
                         [&](Range own) { return draw_between(own.min, own.max, is_dim(var)); });
  return values;
}

/// Claims fail at the ends of loops, and for sizes that are very small or that no tile divides.
int64_t Samples::draw_between(int64_t least, int64_t most, bool is_dimension) {
  constexpr int64_t kFar = int64_t{1} << 24;
  if (least < -kFar) least = std::min<int64_t>(most, 0) - kWidestDraw / 2;
  if (most > kFar) most = std::min(most, std::max<int64_t>(least, 0) + kWidestDraw);
  const auto next = [&](int64_t count) {
    // Knuth's linear congruential generator, which draws the same points on every platform.
    random_state_ = random_state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<int64_t>((random_state_ >> 32) * static_cast<uint64_t>(count) >> 32);
  };
  const auto among_first = [&](int64_t count) { return next(std::min(count, most - least + 1)); };
  constexpr int64_t kNear = 3;
  constexpr int64_t kSmall = 24;
  const int64_t eighth = next(8);
  if (is_dimension) {
    // Half of all sizes are small, and some of those next to the least.
    if (eighth == 0) return least + among_first(kNear);
    return least + among_first(eighth < 4 ? kSmall : kWidestDraw);
  }
  // A loop variable is at one of its ends five times in eight, and near one twice.
  if (eighth < 3) return most;
  if (eighth < 5) return least;
  if (eighth == 5) return most - among_first(kNear);
  return least + among_first(eighth == 6 ? kNear : kWidestDraw);
}

}  // namespace kiln
