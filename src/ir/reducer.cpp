#include "ir/reducer.h"

#include <array>

#include "ir/traverse.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr std::array<std::pair<Op, std::string_view>, 4> kSimpleReducers = {
    {{Op::Add, "sum"}, {Op::Mul, "prod"}, {Op::Min, "min"}, {Op::Max, "max"}}};

Expr identity_of(Op op, DType dtype) {
  if (op == Op::Add || op == Op::Mul) return int_constant(dtype, op == Op::Add ? 0 : 1);
  return make_const(dtype, op == Op::Min ? highest_value(dtype) : lowest_value(dtype));
}

}  // namespace

std::vector<Expr> Reducer::operator()(const std::vector<Expr>& a, const std::vector<Expr>& b) const {
  return substitute(combine, pair_up(concatenated(left, right), concatenated(a, b)));
}

std::optional<Op> Reducer::simple_op() const {
  if (combine.size() != 1 || !equal(combine[0]->operands, {left[0], right[0]})) return std::nullopt;
  for (const auto& [op, name] : kSimpleReducers) {
    if (combine[0]->op == op && equal(identity[0], identity_of(op, identity[0].dtype()))) return op;
  }
  return std::nullopt;
}

std::string_view Reducer::name() const {
  const std::optional<Op> own = simple_op();
  for (const auto& [op, name] : kSimpleReducers) {
    if (op == own) return name;
  }
  return "custom";
}

ReducerPtr make_reducer(const std::vector<Expr>& identity, const Combiner& combine) {
  Reducer reducer{.identity = identity};
  for (size_t i = 0; i < identity.size(); ++i) {
    if (!is_const(identity[i])) fail("a reducer's identity must be constant, not {}", to_string(identity[i]));
    reducer.left.push_back(make_var(fmt::format("a{}", i), identity[i]->type));
    reducer.right.push_back(make_var(fmt::format("b{}", i), identity[i]->type));
  }
  reducer.combine = combine(reducer.left, reducer.right);
  if (identity.empty() || !std::ranges::equal(reducer.combine, identity, {}, &Expr::dtype, &Expr::dtype)) {
    fail("a reducer must give one value for each part of its identity, of the same type");
  }
  const std::vector<Expr> arguments = concatenated(reducer.left, reducer.right);
  for (const Expr& result : reducer.combine) {
    const auto is_argument = [&](const Expr& var) { return uses(arguments, var); };
    if (result->reads_memory || !std::ranges::all_of(variables_of(result), is_argument)) {
      fail("a reducer may use only its arguments, but it gives {}", to_string(result));
    }
  }
  return std::make_shared<const Reducer>(std::move(reducer));
}

ReducerPtr simple_reducer(Op op, DType dtype) {
  return make_reducer({identity_of(op, dtype)},
                      [&](const auto& a, const auto& b) { return std::vector{make(op, {a[0], b[0]})}; });
}

std::optional<Op> find_simple_reducer(std::string_view name) {
  for (const auto& [op, own] : kSimpleReducers) {
    if (own == name) return op;
  }
  return std::nullopt;
}

}  // namespace kiln
