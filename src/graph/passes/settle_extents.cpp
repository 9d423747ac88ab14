// When two open extents broadcast, the result is one or the other, and a later operator often decides which.
// A mask with a length of its own is added to the scores, and the product with the values then needs a weight
// for each key:
//
//   logits[m, n: select(keys == 1, total, keys)]      ->      logits[m, n: keys]
#include "arith/simplify.h"
#include "graph/passes/passes.h"
#include "support/containers.h"

namespace kiln {

void settle_extents(Graph& graph) {
  const std::vector<Expr> required = map(graph.requirements, &Requirement::condition);
  ExprMap<Expr> known;
  const auto settled = [&](const Expr& extent) {
    if (extent->op != Op::Select) return extent;
    const auto [entry, is_new] = known.emplace(extent, extent);
    for (size_t side = 1; is_new && side <= 2; ++side) {
      const Expr& candidate = extent->operands[side];
      for (const Expr& claim : {simplify(extent == candidate), simplify(candidate == extent)}) {
        if (index_of(required, claim) < required.size()) entry->second = candidate;
      }
    }
    return entry->second;
  };

  BufferMap<Buffer> resized;
  const auto is_resized = [&](const Buffer& tensor) { return resized.contains(tensor); };
  const auto is_outside = [&](const Buffer& tensor) { return graph.is_read_outside(tensor); };
  const auto is_open = [&](const Expr& extent) { return !equal(settled(extent), extent); };
  for (Stage& stage : graph.stages) {
    const bool settles = stage.is_definition() &&
                         std::ranges::any_of(extents_of(stage.all_axes()), is_open) &&
                         std::ranges::none_of(stage.outputs, is_outside);
    if (settles) {
      stage.for_each_axis([&](Axis& axis) { axis.extent = settled(axis.extent); });
      for (const Buffer& output : stage.outputs) {
        resized.emplace(output,
                        edited(output, [&](TensorNode& node) { node.shape = extents_of(stage.axes); }));
      }
    }
    if (!settles && (resized.empty() || std::ranges::none_of(stage.inputs(), is_resized))) continue;
    stage.map_buffers([&](const Buffer& tensor) { return is_resized(tensor) ? resized.at(tensor) : tensor; });
    stage.simplify();
  }
}

}  // namespace kiln
