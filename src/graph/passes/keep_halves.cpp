// Operators widen float16 and bfloat16 before they multiply it. Here a sum of products does that itself, as
// it reads, so that its operands stay small and tensor cores can take them.

#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/attention/operands.h"
#include "graph/passes/passes.h"

namespace kiln {

void keep_halves(Graph& graph, bool everywhere) {
  const std::vector<Expr> caches = everywhere ? std::vector<Expr>() : find_keys_and_values(graph);
  const auto may_read = [&](const Expr& load) {
    return everywhere || index_of(caches, load) < caches.size();
  };
  // For a tensor that is a widened one, perhaps padded, the same in float16.
  BufferMap<Buffer> halves;
  const auto half_of = [&](const Expr& value) {
    const bool is_bfloat16 = everywhere && value->op == Op::Cast && value->operands[0].dtype() == DType::BF16;
    if (is_cast_of_half(value) || is_bfloat16) return value->operands[0];
    return value->op == Op::Load && halves.contains(value->buffer())
               ? halves.at(value->buffer())(value->operands)
               : Expr();
  };

  std::vector<Stage> stages;
  for (Stage& stage : graph.stages) {
    if (match_contraction(stage)) {
      stage.rewrite_exprs([&](const Expr& node) {
        return node->op == Op::Load && half_of(node).defined() && may_read(node)
                   ? cast(node.dtype(), half_of(node))
                   : node;
      });
    } else if (stage.is_map() && stage.output().dtype() == DType::F32) {
      const std::vector<Expr>& parts = stage.value()->operands;
      const bool pads_with_zeros = is_padding(stage) && parts[2]->value().bits == 0;
      if (Expr half = half_of(pads_with_zeros ? parts[1] : stage.value()); half.defined()) {
        if (pads_with_zeros) half = if_then_else(parts[0], half, constant(half.dtype(), 0));
        Stage& twin = stages.emplace_back(tabulate(stage.output().name(), half, stage.axes));
        twin.origins = stage.origins;
        halves.emplace(stage.output(), twin.output());
      }
    }
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
  inline_views_into_maps(graph);
}

}  // namespace kiln
