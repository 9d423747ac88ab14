// unroll replaces each loop that is marked `unrolled` with copies of its body.
//
//   unrolled for i in range(2): y[i] = x[i]   =>   y[0] = x[0];  y[1] = x[1]
#include "ir/reduction.h"
#include "ir/traverse.h"
#include "lower/carry.h"
#include "lower/guards.h"
#include "lower/passes.h"
#include "support/error.h"

namespace kiln {
namespace {

constexpr int64_t kMaxCopies = 1 << 16;

Stmt unroll(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Unrolled) return stmt;
  const int64_t count = loop->count.as_int().value();
  if (count > kMaxCopies) {
    fail("loop '{}' is too long to unroll: it has {} iterations", name_of(loop->var), count);
  }
  const Expr start = make_var("start", loop->var->type);
  const Stmt body = body_without_loop(*loop);
  std::vector<Stmt> copies;
  for (int64_t i = 0; i < count; ++i) {
    copies.push_back(substitute(fresh_copy(body), {{loop->var, start + i}}));
  }
  return with_values(sequence(copies), {{start, loop->start}});
}

}  // namespace

Function unroll_loops(const Function& function) {
  const Stmt body = holds_init(function.body) ? separate_inits(function.body) : function.body;
  return function.with_body(rewrite(body, unroll));
}

}  // namespace kiln
