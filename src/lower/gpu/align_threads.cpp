// align-threads puts a launch's loops over groups outermost, and gives all its loops along one thread axis
// the same variable and extent. Where a loop was shorter, the other threads idle.
//
//   bound(threadIdx.x) for i in range(32): A(i)        bound(threadIdx.x) for tx in range(32): A(tx)
//   bound(threadIdx.x) for j in range(31): B(j)   =>   bound(threadIdx.x) for tx in range(32):
//                                                        if tx < 31: B(tx)
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

/// The guard goes as far in as it can, since a barrier may be needed between any two statements.
Stmt guard_leaves(const Stmt& stmt, const Expr& condition) {
  const auto* loop = stmt.as<For>();
  if (stmt.as<Sequence>() != nullptr || (loop != nullptr && !(loop->start + loop->count)->reads_memory)) {
    return map_children(stmt, [&](const Stmt& child) { return guard_leaves(child, condition); });
  }
  if (const auto* let = stmt.as<Let>(); let != nullptr && let->value.defined() && let->value->reads_memory) {
    return Let{let->var, if_then_else(condition, let->value, int_constant(let->var.dtype(), 0))};
  }
  const bool defines = stmt.as<Let>() != nullptr || stmt.as<Alloc>() != nullptr || stmt.as<Free>() != nullptr;
  return defines ? stmt : guarded(condition, stmt);
}

Stmt with_blocks_outermost(const Stmt& launch) {
  std::vector<Stmt> chain;
  Stmt body = launch;
  for (; is_block_loop(body) || thread_axis_of(body); body = Stmt(body.as<For>()->body)) {
    chain.push_back(body);
  }
  walk(body, [](const Stmt& stmt) {
    if (!is_block_loop(stmt)) return;
    fail(
        "loop '{}' is bound to {}, but is not among the outermost loops of its kernel, and groups cannot "
        "wait for each other\n  hint: reorder it outwards",
        name_of(stmt.as<For>()->var), to_string(*stmt.as<For>()->axis));
  });
  chain = concatenated(filter(chain, is_block_loop), filter(chain, std::not_fn(is_block_loop)));
  for (size_t i = chain.size(); i-- > 0;) body = with_body(*chain[i].as<For>(), body);
  return body;
}

Stmt align(const Stmt& launch) {
  const ThreadGroup group(launch);
  const std::array vars = {make_var("tx"), make_var("ty"), make_var("tz")};
  return rewrite(with_blocks_outermost(launch), [&](const Stmt& stmt) -> Stmt {
    const auto axis = thread_axis_of(stmt);
    if (!axis) return stmt;
    const For& loop = *stmt.as<For>();
    const Expr& var = vars[*axis];
    Stmt body = substitute(loop.body, {{loop.var, var + loop.start}});
    if (!is_int(loop.count, group.extents[*axis])) body = guard_leaves(body, var < loop.count);
    return For{var, 0, group.extents[*axis], body, loop.kind, loop.axis};
  });
}

}  // namespace

Function align_threads(const Function& function, const GpuLimits&) { return map_launches(function, align); }

}  // namespace kiln
