// roll-buffers makes a `rolling` buffer a ring that outlives its loop. Each iteration then computes only the
// part of its sliding window that is new. A buffer that cannot be proved to roll becomes a plain one. It
// needs expand-intrinsics first.
//
//   for i in range(14):                   alloc t: float32[3]
//     alloc t: float32[16] rolling        for i in range(14):
//     for j in range(3):             =>     for j in range(3):
//       t[i + j] = x[i + j]                   if i <= 0 or 2 <= j: t[(i + j) % 3] = x[i + j]
//     y[i] = t[i] + t[i + 2]                y[i] = t[i % 3] + t[(i + 2) % 3]
#include "lower/carry.h"
#include "lower/passes.h"
#include "schedule/buffering.h"
#include "support/containers.h"
#include "support/error.h"

namespace kiln {
namespace {

std::optional<Stmt> roll(const For& loop, const Buffer& buffer, Analyzer& analyzer) {
  for (const Evaluate* statement : find_all<Evaluate>(loop.body)) {
    if (statement->value->op == Op::Call && !accesses_of(*statement, buffer).empty()) {
      fail("an intrinsic's tile cannot wrap round the ring '{}'; run expand-intrinsics first", buffer.name());
    }
  }
  if (!can_roll(loop, buffer, analyzer)) return std::nullopt;
  const auto window = find_sliding_window(loop, buffer, analyzer);

  const Stmt sparing = rewrite(loop.body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    const auto* step = stmt.as<Reduce>();
    if (store != nullptr && store->buffer == buffer) {
      return guarded(negated(window->is_old(loop, store->indices)), stmt);
    }
    if (step != nullptr && contains(step->buffers, buffer)) {
      return guarded(negated(window->is_old(loop, step->indices)), stmt);
    }
    return stmt;
  });
  const Buffer ring = edited(buffer, [&](TensorNode& node) {
    node.shape[window->dimension] = int_constant(DType::I64, window->extent);
    node.buffering = Buffering::Single;
  });
  const Stmt body = replace_buffer(sparing, buffer, ring, [&](Indices indices) {
    indices[window->dimension] = indices[window->dimension] % window->extent;
    return indices;
  });
  return sequence({Alloc{ring}, with_body(loop, body)});
}

}  // namespace

Function roll_buffers(const Function& function) { return carry_buffers(function, Buffering::Rolling, roll); }

}  // namespace kiln
