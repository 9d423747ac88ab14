#include "lower/guards.h"

#include "ir/traverse.h"
#include "support/containers.h"

namespace kiln {

Guarded::Guarded(Stmt stmt) : body(std::move(stmt)) {
  while (const auto* branch = body.as<If>()) {
    if (!branch->otherwise.empty() || branch->condition->reads_memory) break;
    append(conditions, conjuncts(branch->condition));
    body = Stmt(branch->then);
  }
}

Stmt Guarded::without(const std::vector<Expr>& dropped) const {
  return guarded(
      all_of(filter(conditions, [&](const Expr& own) { return index_of(dropped, own) == dropped.size(); })),
      body);
}

std::vector<Expr> Guarded::common_with(const std::vector<Expr>& candidates) const {
  return filter(candidates,
                [&](const Expr& candidate) { return index_of(conditions, candidate) < conditions.size(); });
}

bool holds_init(const Stmt& stmt) {
  return !std::ranges::all_of(find_all<Block>(stmt), &Stmt::empty, &Block::init);
}

}  // namespace kiln
