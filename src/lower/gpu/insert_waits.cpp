// insert-waits makes a thread await its asynchronous copies before each barrier, behind which the others read
// them. A loop that fills a ring several slots ahead awaits only the slot that it is about to use:
//
//   await_copies(0)
//   for k:
//     await_copies(2);  barrier();  ring[(k + 3) % 4] = async(...);  use ring[k % 4]
#include "arith/access.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/ring.h"
#include "lower/gpu/threads.h"
#include "support/containers.h"

namespace kiln {
namespace {

std::vector<const Store*> copies_in(const Stmt& stmt) {
  return filter(find_all<Store>(stmt), [](const Store* store) { return store->value->op == Op::Async; });
}

/// For how many whole iterations after its own nothing touches what any copy writes.
int64_t lag_of(const For& loop) {
  std::optional<int64_t> lead;
  for (const Store* copy : copies_in(loop.body)) {
    if (copy->indices.empty()) return 0;
    const Expr& slots = copy->buffer.shape()[0];
    // The slot must move on by one with each iteration, and with nothing else.
    if (!slots_ahead(copy->indices[0], loop.var, slots)) return 0;
    for (const Access& use : accesses_of(loop.body, copy->buffer)) {
      const auto ahead = slots_ahead(copy->indices[0], use.indices[0], slots);
      if (!ahead || (ahead == 0) != use.writes()) return 0;
      if (ahead > 0) lead = std::min(*ahead, lead.value_or(kMostStages));
    }
  }
  return lead.value_or(1) - 1;
}

Stmt with_waits(const Stmt& stmt) {
  const auto wait = [](int64_t lag) -> Stmt { return Evaluate{await_copies(lag)}; };
  if (is_barrier(stmt)) return sequence({wait(0), stmt});
  const auto* loop = stmt.as<For>();
  const std::vector<Stmt> parts =
      loop != nullptr && !loop->axis ? statements_of(loop->body) : std::vector<Stmt>();
  const int64_t lag = !parts.empty() && is_barrier(parts[0]) ? lag_of(*loop) : 0;
  if (lag == 0) return map_children(stmt, with_waits);
  // All of its copies are for later iterations, so no other barrier in it has any to wait for.
  const Stmt body = sequence({wait(lag), loop->body});
  // What was begun before the loop arrives together, and a later barrier waits for all that is left.
  return sequence({wait(0), with_body(*loop, body)});
}

}  // namespace

Function insert_waits(const Function& function, const GpuLimits&) {
  return map_launches(
      function, [](const Stmt& launch) { return copies_in(launch).empty() ? launch : with_waits(launch); });
}

}  // namespace kiln
