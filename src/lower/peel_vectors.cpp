// peel-vectors is for GPUs, which have no masked loads. A vector loop under a guard runs whole where the
// guard holds for every lane, and lane by lane elsewhere.
//
//   vector for i in range(4):        if 4 <= n:
//     if i < n: A                      vector for i in range(4): A
//                               =>   else:
//                                      unrolled for i in range(4):
//                                        if i < n: A
#include "arith/bounds.h"
#include "ir/traverse.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

Stmt peel(const Stmt& stmt, Analyzer& analyzer) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Vector || holds_init(stmt)) {
    return map_children(stmt, analyzer, [&](const Stmt& child) { return peel(child, analyzer); });
  }
  const Guarded body(loop->body);
  const auto guards = filter(body.conditions, [&](const Expr& guard) { return uses(guard, loop->var); });
  if (guards.empty()) return stmt;
  const Analyzer::Scope scope(analyzer);
  analyzer.bind(*loop);
  return If{holds_throughout(all_of(guards), {sweep_of(*loop)}, analyzer),
            with_body(*loop, body.without(guards)),
            fresh_copy(For{loop->var, loop->start, loop->count, loop->body, LoopKind::Unrolled})};
}

}  // namespace

Function peel_vectors(const Function& function) {
  Analyzer analyzer;
  return function.with_body(peel(function.body, analyzer));
}

}  // namespace kiln
