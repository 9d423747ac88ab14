// On a GPU, a kernel that computes one number costs a whole launch. Dynamic quantisation has several for each
// product: its scale, its zero point, and that scale times the weights'.
#include "graph/passes/inline_scalars.h"

#include <algorithm>

#include "graph/stage_tools.h"

namespace kiln {

void inline_scalars(Graph& graph) {
  constexpr int kLargestValue = 120;
  const BufferSet foldable = find_foldable(graph);
  MapsByOutput scalars;
  for (Stage& stage : graph.stages) {
    if (!stage.is_map() || foldable.contains(stage.output())) continue;
    stage.rewrite_exprs([&](const Expr& node) { return inline_load(node, scalars); });
    if (std::ranges::none_of(stage.axes, is_real) && stage.value()->size <= kLargestValue) {
      scalars.emplace(stage.output(), &stage);
    }
  }
  remove_dead_stages(graph);
}

}  // namespace kiln
