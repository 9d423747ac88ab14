// The mappers and walks that everything else in traverse.h is written with.
#include "ir/traverse.h"

#include <unordered_set>

#include "support/containers.h"

namespace kiln {
namespace {

/// Below this size, visiting a shared subexpression again is cheaper than remembering it.
constexpr int kWorthRemembering = 24;

template <typename Statement, typename Visit>
void each_child_field(Statement& s, const Visit& visit) {
  using Kind = std::remove_const_t<Statement>;
  if constexpr (std::is_same_v<Kind, If>) {
    visit(s.then);
    visit(s.otherwise);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    visit(s.init);
    visit(s.body);
  } else if constexpr (std::is_same_v<Kind, For>) {
    visit(s.body);
  } else if constexpr (std::is_same_v<Kind, Sequence>) {
    for (auto& part : s.statements) visit(part);
  }
}

template <typename Statement, typename Visit>
void each_expr_field(Statement& s, const Visit& visit) {
  using Kind = std::remove_const_t<Statement>;
  const auto optional = [&](auto& expr) {
    if (expr.defined()) visit(expr);
  };
  if constexpr (std::is_same_v<Kind, Let> || std::is_same_v<Kind, Evaluate>) {
    optional(s.value);
  } else if constexpr (std::is_same_v<Kind, Store>) {
    optional(s.mask);
    std::ranges::for_each(s.indices, visit);
    visit(s.value);
  } else if constexpr (std::is_same_v<Kind, Reduce>) {
    std::ranges::for_each(s.indices, visit);
    std::ranges::for_each(s.values, visit);
  } else if constexpr (std::is_same_v<Kind, Alloc> || std::is_same_v<Kind, If>) {
    optional(s.condition);
  } else if constexpr (std::is_same_v<Kind, For>) {
    visit(s.start);
    visit(s.count);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    for (auto& iterator : s.iterators) visit(iterator.extent);
    std::ranges::for_each(s.bindings, visit);
    visit(s.predicate);
  }
}

class Rewriter {
 public:
  explicit Rewriter(TopDownStep step) : step_(step) {}

  Expr visit(const Expr& expr) {
    const auto recurse = [&](const Expr& operand) { return visit(operand); };
    if (expr->size <= kWorthRemembering) return step_(expr, recurse);
    if (const auto found = done_.find(expr.operator->()); found != done_.end()) return found->second;
    return done_.emplace(expr.operator->(), step_(expr, recurse)).first->second;
  }

 private:
  TopDownStep step_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

void search(const Expr& expr, FunctionRef<bool(const Expr&)> visit,
            std::unordered_set<const ExprNode*>& seen) {
  if (expr->size > kWorthRemembering && !seen.insert(expr.operator->()).second) return;
  if (!visit(expr)) return;
  for (const Expr& operand : expr->operands) search(operand, visit, seen);
}

}  // namespace

Expr map_operands(const Expr& expr, ExprRewrite rewrite) {
  if (expr->operands.empty()) return expr;
  std::vector<Expr> operands = map(expr->operands, rewrite);
  return std::ranges::equal(operands, expr->operands, identical) ? expr
                                                                 : with_operands(expr, std::move(operands));
}

Stmt map_children(const Stmt& stmt, StmtRewrite rewrite) {
  if (stmt.empty()) return stmt;
  return stmt.visit([&]<typename Kind>(Kind copy) -> Stmt {
    bool changed = false;
    each_child_field(copy, [&](Stmt& child) {
      if (child.empty()) return;
      Stmt result = rewrite(child);
      changed |= !result.identical(child);
      child = std::move(result);
    });
    if (!changed) return stmt;
    if constexpr (std::is_same_v<Kind, Sequence>) return sequence(copy.statements);
    return copy;
  });
}

Stmt map_own_exprs(const Stmt& stmt, ExprRewrite rewrite) {
  if (stmt.empty() || stmt.as<Sequence>() != nullptr) return stmt;
  return stmt.visit([&](auto copy) -> Stmt {
    bool changed = false;
    each_expr_field(copy, [&](Expr& expr) {
      Expr result = rewrite(expr);
      changed |= !identical(result, expr);
      expr = std::move(result);
    });
    return changed ? Stmt(std::move(copy)) : stmt;
  });
}

Expr rewrite(const Expr& expr, ExprRewrite rule) {
  return rewrite_top_down(expr, [&](const Expr& node, ExprRewrite recurse) {
    const std::vector<Expr> operands = map(node->operands, recurse);
    if (std::ranges::equal(operands, node->operands, identical)) return rule(node);
    // The node may fold to one of its operands, which the rule has already seen.
    const Expr rebuilt = with_operands(node, operands);
    const auto is_result = [&](const Expr& operand) { return identical(operand, rebuilt); };
    return std::ranges::any_of(operands, is_result) ? rebuilt : rule(rebuilt);
  });
}

Stmt rewrite(const Stmt& stmt, StmtRewrite rule) {
  const Stmt inside = map_children(stmt, [&](const Stmt& child) { return rewrite(child, rule); });
  // A sequence may have shrunk to one statement, which the rule has already seen.
  const bool collapsed = stmt.as<Sequence>() != nullptr && inside.as<Sequence>() == nullptr;
  return inside.empty() || collapsed ? inside : rule(inside);
}

Stmt map_exprs(const Stmt& stmt, ExprRewrite rewrite) {
  return kiln::rewrite(stmt, [&](const Stmt& part) { return map_own_exprs(part, rewrite); });
}

Expr rewrite_top_down(const Expr& expr, TopDownStep step) { return Rewriter(step).visit(expr); }

void search(const Expr& expr, FunctionRef<bool(const Expr&)> visit) {
  std::unordered_set<const ExprNode*> seen;
  search(expr, visit, seen);
}

void walk(const Expr& expr, FunctionRef<void(const Expr&)> visit) {
  search(expr, [&](const Expr& node) {
    visit(node);
    return true;
  });
}

void for_each_child(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit) {
  if (stmt.empty()) return;
  stmt.visit([&](const auto& statement) {
    each_child_field(statement, [&](const Stmt& child) {
      if (!child.empty()) visit(child);
    });
  });
}

void for_each_own_expr(const Stmt& stmt, FunctionRef<void(const Expr&)> visit) {
  if (!stmt.empty()) stmt.visit([&](const auto& statement) { each_expr_field(statement, visit); });
}

void walk(const Stmt& stmt, FunctionRef<void(const Stmt&)> visit) {
  if (stmt.empty()) return;
  visit(stmt);
  for_each_child(stmt, [&](const Stmt& child) { walk(child, visit); });
}

void walk_exprs(const Stmt& stmt, FunctionRef<void(const Expr&)> visit) {
  walk(stmt,
       [&](const Stmt& part) { for_each_own_expr(part, [&](const Expr& expr) { walk(expr, visit); }); });
}

std::vector<Buffer> buffers_allocated(const Stmt& stmt) { return map(find_all<Alloc>(stmt), &Alloc::buffer); }

}  // namespace kiln
