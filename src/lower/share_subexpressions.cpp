// share-subexpressions eliminates common subexpressions. Arithmetic is shared among the statements of a
// sequence. What reads memory is shared only within one statement, and never leaves its guard.
//
//   y[n % 16] = x[n % 16]   =>   let t = n % 16;  y[t] = x[t]
#include "ir/traverse.h"
#include "lower/guards.h"
#include "lower/naming.h"
#include "lower/passes.h"
#include "lower/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Counts uses. Below a second use nothing is counted, since naming the whole takes care of its parts.
void count_uses(const Expr& expr, bool reading, bool is_lazy, ExprMap<int>& uses) {
  if (expr->operands.empty() && !expr->reads_memory) return;
  if (reading && (!expr->reads_memory || is_lazy)) return;
  const bool counts = expr->reads_memory == reading && is_worth_a_name(expr);
  if (++uses[expr] > 1 && (counts || expr->reads_memory)) return;
  // The tile that a call names is no value.
  if (reading && expr->op == Op::Call) return;
  for (size_t i = 0; i < expr->operands.size(); ++i) {
    count_uses(expr->operands[i], reading, expr->op == Op::IfThenElse && i > 0, uses);
  }
}

/// An init runs in copies of its block's loops, further out than a let beside them would be.
bool is_off_limits(const Stmt& stmt) { return stmt.as<Block>() != nullptr || holds_init(stmt); }

/// With `reading` it names the repeated expressions that read memory, and otherwise those that do not.
class Sharer {
 public:
  Sharer(bool reading, const std::vector<Stmt>& statements) : reading_(reading) {
    for (const Stmt& stmt : statements) {
      const bool is_masked = stmt.as<Store>() != nullptr && stmt.as<Store>()->mask.defined();
      if (is_off_limits(stmt)) continue;
      for_each_own_expr(stmt, [&](const Expr& expr) { count_uses(expr, reading, is_masked, uses_); });
    }
  }

  /// The statement, after the lets that it is the first to need.
  Stmt share(const Stmt& stmt) {
    if (is_off_limits(stmt)) return stmt;
    const Stmt result = map_own_exprs(stmt, [&](const Expr& expr) { return share(expr); });
    lets_.push_back(result);
    return sequence(std::exchange(lets_, {}));
  }

 private:
  Expr share(const Expr& expr) {
    const auto use = uses_.find(expr);
    if (use == uses_.end()) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = map_operands(expr, [&](const Expr& operand) { return share(operand); });
    if (use->second > 1 && expr->reads_memory == reading_ && is_worth_a_name(expr)) {
      const Expr var = make_var(reading_ ? "v" : "t", expr->type);
      lets_.emplace_back(Let{var, std::exchange(result, var)});
    }
    return done_.emplace(expr, result).first->second;
  }

  bool reading_;
  ExprMap<int> uses_;
  ExprMap<Expr> done_;
  std::vector<Stmt> lets_;
};

Stmt share_in(const Stmt& body) {
  std::vector<Stmt> parts = statements_of(body);
  for (Stmt& part : parts) part = Sharer(/*reading=*/true, {part}).share(map_children(part, share_in));
  parts = statements_of(sequence(parts));
  Sharer arithmetic(/*reading=*/false, parts);
  return drop_lets(sequence(map(parts, [&](const Stmt& part) { return arithmetic.share(part); })));
}

}  // namespace

Function share_subexpressions(const Function& function) {
  return function.with_body(share_in(function.body));
}

}  // namespace kiln
