// hoist-guards moves a condition out of the loops that it does not depend on, unless it reads memory.
//
//   for i in range(16):   =>   if 3 < n:
//     if 3 < n: A                for i in range(16): A
#include "ir/traverse.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

bool only_prefetches(const Stmt& stmt) {
  if (const auto* loop = stmt.as<For>())
    return !loop->body.empty() && std::ranges::all_of(statements_of(loop->body), only_prefetches);
  return stmt.as<Evaluate>() != nullptr && stmt.as<Evaluate>()->value->op == Op::Prefetch;
}

/// A condition leaves the loop if it guards every statement that does something.
Stmt hoist_from(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || holds_init(stmt)) return stmt;
  const std::vector<Guarded> parts =
      map(statements_of(loop->body), [](const Stmt& part) { return Guarded(part); });
  std::vector<Expr> own_vars = {loop->var};
  std::optional<std::vector<Expr>> common;
  for (const Guarded& part : parts) {
    if (const auto* let = part.body.as<Let>()) {
      own_vars.push_back(let->var);
    } else if (part.body.as<Alloc>() == nullptr && part.body.as<Free>() == nullptr &&
               !only_prefetches(part.body)) {
      common = part.common_with(common.value_or(part.conditions));
    }
  }
  const auto hoisted =
      filter(common.value_or(std::vector<Expr>()), [&](const Expr& c) { return !uses_any(c, own_vars); });
  if (hoisted.empty()) return stmt;
  const auto rest = map(parts, [&](const Guarded& part) { return part.without(hoisted); });
  return guarded(all_of(hoisted), with_body(*loop, sequence(rest)));
}

}  // namespace

Function hoist_guards(const Function& function) {
  return function.with_body(rewrite(function.body, hoist_from));
}

}  // namespace kiln
