// name-digits names the quotients and remainders of a loop's counter, which are its digits in a mixed radix.
// Fusing loops of symbolic length leaves those in every index. With names for them the indices are sums
// again, and later passes need no long proofs.
//
//   for f in range(n * m):              for f in range(n * m):
//     y[f // m, f % m * 4] = ...   =>     let row = f // m
//                                         let column = f % m
//                                         y[row, column * 4] = ...
#include "arith/analyzer.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

Stmt name_in(const For& loop) {
  const std::vector<Expr> inner =
      concatenated(map(find_all<For>(loop.body), &For::var), map(find_all<Let>(loop.body), &Let::var));
  ExprMap<Expr> names;
  std::vector<Stmt> lets;
  const auto name = [&](const Expr& node, ExprRewrite recurse) {
    if ((node->variable_bits & loop.var->variable_bits) == 0) return node;
    const bool is_digit = (node->op == Op::FloorDiv || node->op == Op::FloorMod) && is_index(node) &&
                          uses(node, loop.var) && !uses_any(node, inner);
    if (!is_digit) return map_operands(node, recurse);
    Expr& var = names[node];
    if (!var.defined()) lets.emplace_back(Let{var = make_var("digit"), node});
    return var;
  };
  const Stmt body = map_exprs(loop.body, [&](const Expr& expr) { return rewrite_top_down(expr, name); });
  return with_body(loop, sequence(concatenated(lets, {body})));
}

}  // namespace

Function name_digits(const Function& function) {
  if (!find_all<Block>(function.body).empty()) return function;
  return function.with_body(rewrite(function.body, [](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    return loop != nullptr && !is_const(loop->count) ? name_in(*loop) : stmt;
  }));
}

}  // namespace kiln
