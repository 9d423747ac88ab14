// interleave-virtual-threads gives one real thread the work of its virtual ones. Their loop sinks to the
// innermost statements and is unrolled there, so that they share the loops and the barriers around those.
// Each buffer on the way gets a copy for each virtual thread.
//
//   bound(vthread.x) for v in range(2):        for k in range(8):
//     for k in range(8): A;  B            =>     unrolled for v in range(2): A
//                                                unrolled for v in range(2): B
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "support/error.h"

namespace kiln {
namespace {

Stmt sink(const For& loop, Stmt body) {
  const auto* inner = body.as<For>();
  if (inner != nullptr && inner->kind != LoopKind::Vector) {
    const Expr bounds = inner->start + inner->count;
    if (!bounds->reads_memory && !uses(bounds, loop.var)) return with_body(*inner, sink(loop, inner->body));
  }
  // A name that one statement defines for the next keeps the two together.
  if (body.as<Sequence>() == nullptr || std::ranges::any_of(statements_of(body), &Stmt::as<Let>)) {
    return fresh_copy(For{loop.var, 0, loop.count, body, LoopKind::Unrolled});
  }
  for (const Stmt& part : statements_of(body)) {
    if (const auto* alloc = part.as<Alloc>()) {
      body = with_copies(body, alloc->buffer, {{loop.var, loop.count}});
    }
  }
  return map_children(body, [&](const Stmt& part) {
    return part.as<Alloc>() != nullptr || part.as<Free>() != nullptr ? part : sink(loop, part);
  });
}

}  // namespace

Function interleave_virtual_threads(const Function& function, const GpuLimits&) {
  return function.with_body(rewrite(function.body, [](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop == nullptr || !loop->axis || !is_virtual_axis(*loop->axis)) return stmt;
    if (!is_const(loop->count)) {
      fail("the number of virtual threads must be constant, but loop '{}' has {}", name_of(loop->var),
           to_string(loop->count));
    }
    return sink(*loop, substitute(loop->body, {{loop->var, loop->var + loop->start}}));
  }));
}

}  // namespace kiln
