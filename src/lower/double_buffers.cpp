// The buffer outlives the loop in two halves: an iteration fills one for its successor, and uses the other.
#include "lower/carry.h"
#include "lower/passes.h"
#include "schedule/buffering.h"
#include "support/containers.h"

namespace kiln {
namespace {

std::optional<Stmt> pipeline(const For& loop, const Buffer& buffer, Analyzer&) {
  const std::optional<Stmt> fill = find_fill(loop, buffer);
  if (!fill) return std::nullopt;

  const Buffer halves = edited(buffer, [](TensorNode& node) {
    node.shape.insert(node.shape.begin(), int_constant(DType::I64, 2));
    for (StrideAlignment& alignment : node.alignments) ++alignment.axis;
    node.buffering = Buffering::Single;
  });
  const auto in_own_half = [&](const Stmt& stmt) {
    return replace_buffer(stmt, buffer, halves,
                          [&](const Indices& at) { return concatenated({loop.var % 2}, at); });
  };
  const auto fill_for = [&](const Expr& iteration) {
    return guarded(iteration < loop.start + loop.count,
                   substitute(fresh_copy(in_own_half(*fill)), {{loop.var, iteration}}));
  };
  const auto only_uses = [&](const Stmt& stmt) { return !contains(buffers_written(stmt), buffer); };
  const Stmt rest = in_own_half(sequence(filter(statements_of(loop.body), only_uses)));
  return sequence(
      {Alloc{halves}, fill_for(loop.start), with_body(loop, sequence({fill_for(loop.var + 1), rest}))});
}

}  // namespace

Function double_buffers(const Function& function) {
  return carry_buffers(function, Buffering::Double, pipeline);
}

}  // namespace kiln
