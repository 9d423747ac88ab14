// copy-asynchronously marks the copies from an input to shared memory that need not finish before the next
// barrier: `t[tx] = x[i]` becomes `t[tx] = async(x[i])`. That holds if nothing else in the copy's loop over
// threads touches the buffer. It does nothing on a target without such copies.
#include "arith/access.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/threads.h"
#include "support/containers.h"

namespace kiln {
namespace {

Stmt mark_copies(const Stmt& stmt, const Function& function, const ThreadGroup& group, Axes entered) {
  if (const auto axis = thread_axis_of(stmt)) entered.set(*axis);
  if (group.remaining(entered).any()) {
    return map_children(stmt,
                        [&](const Stmt& child) { return mark_copies(child, function, group, entered); });
  }
  // A buffer that is allocated in here has no barrier to wait at.
  const std::vector<Buffer> own = buffers_allocated(stmt);
  return rewrite(stmt, [&](const Stmt& part) -> Stmt {
    const auto* store = part.as<Store>();
    if (store == nullptr || store->buffer->scope != Scope::Shared || contains(own, store->buffer)) {
      return part;
    }
    const std::vector<Expr> loads = loads_of(store->value);
    if (loads.size() != 1 || !contains(function.inputs, loads[0]->buffer()) ||
        accesses_of(stmt, store->buffer).size() > 1) {
      return part;
    }
    return Store{store->buffer, store->indices, make(Op::Async, {store->value}), store->mask};
  });
}

}  // namespace

Function copy_asynchronously(const Function& function, const GpuLimits& limits) {
  if (!limits.has_async_copies) return function;
  return map_launches(
      function, [&](const Stmt& launch) { return mark_copies(launch, function, ThreadGroup(launch), {}); });
}

}  // namespace kiln
