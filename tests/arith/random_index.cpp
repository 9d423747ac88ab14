#include "tests/arith/random_index.h"

#include <fmt/format.h>

#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln::test {

IndexSpace::IndexSpace(Random& random)
    : random_(random), size_(dim("n", random.between(0, 2), 4)), vars_{size_} {
  for (const char* name : {"i", "j", "k"}) {
    const Expr outer = random.pick(vars_);
    const Expr start = random.percent(65) ? 0 : random.pick<Expr>({-3, 2, outer, outer * -2});
    const Expr count = random.percent(65)
                           ? random.pick({1, 2, 3, 4, 4, 8})
                           : random.pick({size_, outer + 1, ceil_div(size_, 2), min(outer, 3)});
    loops_.push_back({vars_.emplace_back(make_var(name)), start, count});
  }
  while (random.percent(40)) guards_.push_back(random_condition(1));
  point_.resize(vars_.size());
}

Analyzer IndexSpace::analyzer() const {
  Analyzer analyzer;
  for (const auto& [var, start, count] : loops_) analyzer.bind(var, start, count);
  for (const Expr& guard : guards_) analyzer.assume(guard);
  return analyzer;
}

Expr IndexSpace::random_sum() {
  Expr sum = random_.percent(50) ? 0 : random_.between(-9, 9);
  for (int64_t terms = random_.between(1, 3); terms > 0; --terms) {
    const Expr var = random_.pick(vars_);
    sum = sum + var * random_.pick<Expr>({1, 1, 1, 2, 3, 4, 8, 12, -1, -4, size_});
  }
  return sum;
}

Expr IndexSpace::random_divisor() {
  if (random_.percent(75)) return random_.pick({2, 2, 3, 4, 4, 6, 8, 12});
  return random_.pick<Expr>({size_, size_, size_ * 2, size_ + 1, vars_[1], -3, 0});
}

Expr IndexSpace::random_index(int depth) {
  if (depth == 0) return random_.percent(85) ? random_sum() : random_.between(-4, 12);
  const auto operand = [&] { return random_index(static_cast<int>(random_.below(depth))); };
  switch (random_.between(0, 9)) {
    case 0:
    case 1: return make(random_.pick({Op::Add, Op::Sub, Op::Mul}), {operand(), operand()});
    case 2:
    case 3: return make(random_.pick({Op::Min, Op::Max}), {operand(), operand()});
    case 4:
      return make(random_.pick({Op::Select, Op::IfThenElse}), {random_condition(0), operand(), operand()});
    case 5: {
      // The digits of a number, put together again rightly or nearly so.
      const Expr whole = operand();
      const Expr radix = random_divisor();
      const Expr high = random_.percent(50) ? whole / radix : whole / radix % random_divisor();
      return high * (random_.percent(80) ? radix : random_divisor()) + whole % radix;
    }
    default:
      return make(random_.pick({Op::FloorDiv, Op::FloorDiv, Op::FloorMod, Op::FloorMod, Op::Div, Op::Rem}),
                  {operand(), random_divisor()});
  }
}

Expr IndexSpace::random_condition(int depth) {
  if (depth > 0 && random_.percent(10)) return ~random_condition(depth - 1);
  if (depth > 0 && random_.percent(30)) {
    return make(random_.pick({Op::And, Op::Or}), {random_condition(depth - 1), random_condition(depth - 1)});
  }
  std::vector<Expr> sides = {random_index(static_cast<int>(random_.between(0, depth))),
                             random_.percent(50) ? random_index(0) : random_.between(-2, 12)};
  return make(random_.pick({Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne}),
              random_.shuffled(std::move(sides)));
}

void IndexSpace::for_each_point(const std::function<void()>& visit) {
  for (point_[0] = size_->variable().min; point_[0] <= size_->variable().max; ++point_[0]) {
    visit_from(0, visit);
  }
}

void IndexSpace::visit_from(size_t depth, const std::function<void()>& visit) {
  if (depth == loops_.size()) {
    if (std::ranges::all_of(guards_, [&](const Expr& guard) { return value_of(guard) != 0; })) visit();
    return;
  }
  const int64_t start = value_of(loops_[depth].start);
  const int64_t end = start + value_of(loops_[depth].count);
  for (point_[depth + 1] = start; point_[depth + 1] < end; ++point_[depth + 1]) visit_from(depth + 1, visit);
}

int64_t IndexSpace::value_of(const Expr& expr) const {
  const std::vector<Expr>& operands = expr->operands;
  if (is_const(expr)) return expr->value().bits;
  if (expr->op == Op::Var) return point_.at(index_of(vars_, expr));
  if (operands.size() == 3) return value_of(operands[value_of(operands[0]) != 0 ? 1 : 2]);
  std::array<Scalar, 2> values;
  for (size_t i = 0; i < operands.size(); ++i) values[i] = {value_of(operands[i])};
  return apply(expr->op, operands[0].dtype(), std::span(values).first(operands.size())).bits;
}

std::string IndexSpace::description() const {
  std::string text =
      fmt::format("n = {}, from {} to {}\n", point_[0], size_->variable().min, size_->variable().max);
  for (const auto& [var, start, count] : loops_) {
    text += fmt::format("{} = {}, in range({}) from {}\n", name_of(var), value_of(var), to_string(count),
                        to_string(start));
  }
  return text + "where " + to_string(all_of(guards_));
}

}  // namespace kiln::test
