#include "arith/analyzer.h"
#include "compute/pattern.h"
#include "graph/passes.h"
#include "graph/weights.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Makes the stage read packed weights, and returns the stage that packs them.
Stage pack(Stage& stage, const WeightedSum& sum, const Axis& columns, int64_t width) {
  const Axis panel{make_var("panel"), ceil_div(columns.extent, width)};
  const Axis lane{make_var("lane"), int_constant(DType::I64, width)};
  std::vector<Axis> axes = axes_used(sum.weight, stage.axes);
  axes.back() = panel;
  append(axes, axes_used(sum.weight, stage.reduce_axes));
  axes.push_back(lane);

  const Expr& weight = is_cast_of_half(sum.weight) ? sum.weight->operands[0] : sum.weight;
  const Expr column = panel.var * width + lane.var;
  const Expr padded = if_then_else(column < columns.extent, substitute(weight, {{columns.var, column}}),
                                   int_constant(weight.dtype(), 0));
  Stage packing = tabulate("weights", Analyzer(axes).simplify(padded), axes);
  packing.origins = stage.origins;
  const Indices element =
      substitute(vars_of(axes), {{panel.var, columns.var / width}, {lane.var, columns.var % width}});
  stage.values = {sum.data * cast(sum.weight.dtype(), packing.output()(element))};
  return packing;
}

/// A filter that is not constant shows by the window that slides over the other factor.
std::optional<WeightedSum> match_filter(const Stage& stage, const BufferSet& foldable) {
  const auto factors = factors_of(stage);
  if (!factors || !slides(stage, factors->first) || foldable.contains(stage.output())) return std::nullopt;
  return WeightedSum{stage.values[0]->operands[0], stage.values[0]->operands[1]};
}

}  // namespace

void pack_weights(Graph& graph, const std::function<int64_t(const Stage&)>& panel_width, bool inputs_too) {
  const BufferSet foldable = find_foldable(graph);
  std::vector<Stage> stages;
  for (Stage& stage : graph.stages) {
    const auto constant = match_weighted_sum(stage, foldable);
    const auto sum = constant || !inputs_too ? constant : match_filter(stage, foldable);
    const auto columns = contiguous_axis(stage);
    if (sum && columns && uses(sum->weight, stage.axes[*columns].var) &&
        axes_used(sum->weight, stage.axes).back().extent.as_int() > 1) {
      const Axis& axis = stage.axes[*columns];
      stages.push_back(pack(stage, *sum, axis, constant ? panel_width(stage) : axis.extent.as_int().value()));
    }
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
  remove_dead_stages(graph);
}

}  // namespace kiln
