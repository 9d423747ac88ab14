// Dequantising by a positive scale keeps the order of the codes. So the greatest of a window is found among
// those, and only it is dequantised:
//
//   y[i] = max[k](float32(q[i + k]) * 0.1)      ->      y[i] = float32(max[k](q[i + k])) * 0.1
#include <cmath>

#include "arith/analyzer.h"
#include "compute/pattern.h"
#include "graph/narrow_products/levels.h"
#include "graph/narrow_products/passes.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// If every window has some data, the least code can stand for padding, although it is not minus infinity.
bool has_data_in_every_window(const Stage& stage, const Expr& inside) {
  const std::vector<Axis>& taps = stage.reduce_axes();
  const Indices middle = map(taps, [](const Axis& tap) { return tap.extent / 2; });
  return Analyzer(stage.axes)
      .can_prove(substitute(inside, pair_up(vars_of(taps), middle)) & (element_count(extents_of(taps)) > 0));
}

std::optional<Expr> greatest_level(const Stage& stage, StageList& stages) {
  if (!stage.is_reduction() || stage.reduction().reducer->simple_op() != Op::Max ||
      stage.output().dtype() != DType::F32 || stages.foldable().contains(stage.output())) {
    return std::nullopt;
  }
  Expr value = stage.value();
  Expr inside = true;
  if (const Stage* padding = stages.map_behind(value); padding != nullptr && is_padding(*padding)) {
    value = padding->value_at(value->operands);
    if (value->op == Op::IfThenElse && equal(value->operands[2], stage.reduction().reducer->identity[0])) {
      inside = value->operands[0];
      value = Expr(value->operands[1]);
    }
  }
  const std::optional<Levels> levels = match_levels(value, stages);
  if (!levels || levels->rounds_again || !is_true(levels->inside) || levels->code->op != Op::Load ||
      !is_const(levels->zero) || !levels->reach() || !is_const(levels->scale) ||
      !std::isnormal(levels->scale->value().real()) || levels->scale->value().real() < 0 ||
      !has_data_in_every_window(stage, inside)) {
    return std::nullopt;
  }
  const DType dtype = levels->code.dtype();
  const Expr code = if_then_else(inside, levels->code, make_const(dtype, lowest_value(dtype)));
  const Expr greatest = stages.reduce(stage.output().name(), Op::Max, code, stage.axes, stage.reduce_axes());
  return cast(DType::F32, cast(DType::I32, greatest) - levels->zero) * levels->scale;
}

}  // namespace

void pool_levels(Graph& graph) {
  StageList stages(graph);
  stages.rewrite_each([&](Stage& stage) {
    if (const auto greatest = greatest_level(stage, stages)) stage.body = Stage::Map{*greatest};
  });
}

}  // namespace kiln
