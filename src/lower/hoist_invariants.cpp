// hoist-invariants is loop-invariant code motion. Only arithmetic moves, never a read. Arithmetic cannot
// fail, so it may run where the loop would not have.
//
//   for j in range(4):         =>   let h = i * 4
//     y[i * 4 + j + 1] = ...        for j in range(4): y[j + h + 1] = ...
#include "arith/analyzer.h"
#include "lower/naming.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Hoister {
 public:
  explicit Hoister(const For& loop) : loop_(loop), own_vars_{loop.var} {
    for (const Let* let : find_all<Let>(loop.body)) own_vars_.push_back(let->var);
    for (const For* inner : find_all<For>(loop.body)) own_vars_.push_back(inner->var);
    for (const Block* block : find_all<Block>(loop.body)) {
      append(own_vars_, map(block->iterators, &Iterator::var));
    }
  }

  Stmt run() {
    // Whole lets go first: they are what inner loops have hoisted.
    std::vector<Stmt> body;
    for (const Stmt& stmt : statements_of(loop_.body)) {
      const auto* let = stmt.as<Let>();
      const bool leaves = let != nullptr && let->value.defined() && is_invariant(let->value);
      (leaves ? before_ : body).push_back(stmt);
      if (leaves) own_vars_.erase(own_vars_.begin() + static_cast<ptrdiff_t>(index_of(own_vars_, let->var)));
    }
    const Stmt rest = map_exprs(sequence(body), [&](const Expr& expr) { return hoist(expr); });
    return sequence(concatenated(before_, {with_body(loop_, rest)}));
  }

 private:
  bool is_invariant(const Expr& expr) const { return !expr->reads_memory && !uses_any(expr, own_vars_); }

  Expr name(const Expr& value) {
    if (!is_worth_a_name(value) || value->variable_bits == 0) return value;
    Expr& var = names_[value];
    if (!var.defined()) {
      var = make_var("h", value->type);
      before_.emplace_back(Let{var, value});
    }
    return var;
  }

  /// The constant stays behind, so that the copies of an unrolled body share one base.
  Expr hoist_from_sum(const Expr& sum) {
    const Linear whole = Linear::of(sum);
    const Linear fixed = whole.select([&](const Term& term) { return is_invariant(term.atom); });
    Linear result = Linear::of(name(fixed.expr())) + whole.constant();
    for (const Term& term : whole.terms()) {
      if (!is_invariant(term.atom)) {
        result = result + Linear::of(hoist_operands(term.atom)) * term.coefficient;
      }
    }
    return result.expr();
  }

  Expr hoist_operands(const Expr& expr) {
    return map_operands(expr, [&](const Expr& operand) { return hoist(operand); });
  }

  Expr hoist(const Expr& expr) {
    if (expr->operands.empty()) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result;
    if (is_index(expr) && (expr->op == Op::Add || expr->op == Op::Sub)) {
      result = hoist_from_sum(expr);
    } else {
      result = is_worth_a_name(expr) && is_invariant(expr) ? name(expr) : hoist_operands(expr);
    }
    return done_.emplace(expr, result).first->second;
  }

  const For& loop_;
  std::vector<Expr> own_vars_;
  std::vector<Stmt> before_;
  ExprMap<Expr> names_;
  ExprMap<Expr> done_;
};

Stmt hoist_all(const Stmt& stmt) {
  // Bindings must go on showing which loops drive them.
  if (!find_all<Block>(stmt).empty()) return map_children(stmt, hoist_all);
  return rewrite(stmt, [](const Stmt& part) {
    return part.as<For>() != nullptr ? Hoister(*part.as<For>()).run() : part;
  });
}

}  // namespace

Function hoist_invariants(const Function& function) { return function.with_body(hoist_all(function.body)); }

}  // namespace kiln
