// simplify brings indices and conditions into canonical form, under the ranges of the loops and the guards
// around them. With `j` below 4, `w[(i * 4 + j) // 4, (i * 4 + j) % 4]` becomes `w[i, j]`. It also drops
// settled branches, loops of one iteration or none, and unused lets. It leaves floating-point arithmetic
// alone.
#include "lower/simplify.h"

#include "lower/carry.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Definitions do nothing by themselves.
bool has_effect(const Stmt& body) {
  return std::ranges::any_of(statements_of(body), [](const Stmt& stmt) {
    return stmt.as<Let>() == nullptr && stmt.as<Alloc>() == nullptr && stmt.as<Free>() == nullptr;
  });
}

Stmt simplify_inside(const Stmt& stmt, Analyzer& analyzer) {
  return map_children(stmt, analyzer, [&](const Stmt& child) {
    const Stmt result = simplify(child, analyzer);
    return stmt.as<Sequence>() != nullptr || has_effect(result) ? result : Stmt();
  });
}

Stmt simplify_if(const Stmt& stmt, Analyzer& analyzer) {
  const If& branch = *stmt.as<If>();
  if (is_const(branch.condition)) {
    return simplify(is_true(branch.condition) ? branch.then : branch.otherwise, analyzer);
  }
  Stmt result = simplify_inside(stmt, analyzer);
  const If& inner = *result.as<If>();
  return inner.then.empty() ? guarded(analyzer.simplify(negated(inner.condition)), inner.otherwise) : result;
}

Stmt simplify_for(const Stmt& stmt, Analyzer& analyzer) {
  const For& loop = *stmt.as<For>();
  if (holds_init(stmt)) return stmt;
  if (analyzer.can_prove(loop.count <= 0)) return {};
  if (is_int(loop.count, 1) && !loop.axis) {
    return simplify(with_values(body_without_loop(loop), {{loop.var, loop.start}}), analyzer);
  }
  Stmt result = simplify_inside(stmt, analyzer);
  return result.as<For>()->body.empty() ? Stmt() : result;
}

}  // namespace

Stmt drop_lets(const Stmt& stmt) {
  std::vector<Stmt> parts = statements_of(stmt);
  for (size_t i = parts.size(); i-- > 0;) {
    const auto* let = parts[i].as<Let>();
    if (let == nullptr) continue;
    const std::span<Stmt> rest = std::span(parts).subspan(i + 1);
    if (let->value.defined() && let->value->operands.empty() && !let->value->reads_memory) {
      for (Stmt& later : rest) later = substitute(later, {{let->var, let->value}});
    }
    if (std::ranges::none_of(rest, [&](const Stmt& later) { return uses(later, let->var); })) parts[i] = {};
  }
  return sequence(parts);
}

Stmt simplify(const Stmt& stmt, Analyzer& analyzer) {
  if (stmt.as<Sequence>() != nullptr) return drop_lets(simplify_inside(stmt, analyzer));
  const auto simplify_expr = [&](const Expr& expr) { return analyzer.simplify(expr); };
  if (const auto* block = stmt.as<Block>()) {
    // Bindings tell which loops reduce, even where their ranges would make them constant.
    Block same = *block;
    same.predicate = analyzer.simplify(block->predicate);
    return is_false(same.predicate) && same.init.empty() ? Stmt() : simplify_inside(same, analyzer);
  }
  const Stmt own = map_own_exprs(stmt, simplify_expr);
  if (own.as<If>() != nullptr) return simplify_if(own, analyzer);
  return own.as<For>() != nullptr ? simplify_for(own, analyzer) : own;
}

Function simplify_statements(const Function& function) {
  Analyzer analyzer;
  return function.with_body(simplify(function.body, analyzer));
}

}  // namespace kiln
