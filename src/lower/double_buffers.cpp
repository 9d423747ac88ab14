// double-buffers is software pipelining. A `double` or `pipelined` buffer becomes a ring that outlives its
// loop, with a slot for each stage. An iteration uses one slot, and fills for a later iteration the one that
// its predecessor has used. If the loop has no more iterations than slots, all are filled ahead of it. A
// buffer that cannot be filled early becomes a plain one.
//
//   for i in range(16):                alloc t: float32[2]
//     alloc t: float32[] double        t[0] = x[0]
//     t[] = x[i]                  =>   for i in range(16):
//     y[i] = t[]                         if i + 1 < 16: t[(i + 1) % 2] = x[i + 1]
//                                        y[i] = t[i % 2]
#include "lower/carry.h"
#include "lower/passes.h"
#include "schedule/buffering.h"
#include "support/containers.h"

namespace kiln {
namespace {

std::optional<Stmt> pipeline(const For& loop, const Buffer& buffer, Analyzer&) {
  const std::optional<Stmt> fill = find_fill(loop, buffer);
  if (!fill) return std::nullopt;

  const Buffer ring = edited(buffer, [](TensorNode& node) {
    node.shape.insert(node.shape.begin(), int_constant(DType::I64, node.stages));
    for (StrideAlignment& alignment : node.alignments) ++alignment.axis;
    node.buffering = Buffering::Single;
  });
  const auto in_own_slot = [&](const Stmt& stmt) {
    return replace_buffer(stmt, buffer, ring,
                          [&](const Indices& at) { return concatenated({loop.var % buffer->stages}, at); });
  };
  const auto fill_for = [&](const Expr& iteration) {
    return guarded(iteration < loop.start + loop.count,
                   substitute(fresh_copy(in_own_slot(*fill)), {{loop.var, iteration}}));
  };
  const auto only_uses = [&](const Stmt& stmt) { return !contains(buffers_written(stmt), buffer); };
  const Stmt rest = in_own_slot(sequence(filter(statements_of(loop.body), only_uses)));
  // If every iteration has a slot of its own, none need wait for another's.
  const int64_t lead = buffer->stages - (is_true(loop.count <= buffer->stages) ? 0 : 1);
  std::vector<Stmt> parts = {Alloc{ring}};
  for (int64_t i = 0; i < lead; ++i) parts.push_back(fill_for(loop.start + i));
  parts.push_back(
      with_body(loop, lead == buffer->stages ? rest : sequence({fill_for(loop.var + lead), rest})));
  return sequence(parts);
}

}  // namespace

Function double_buffers(const Function& function) {
  return carry_buffers(function, Buffering::Pipelined, pipeline);
}

}  // namespace kiln
