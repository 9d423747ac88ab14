// A kernel sweeps a panel of columns down the whole depth, so that is the order in which weights are stored:
//
//   w[k, n]      ->      weights[n // width, k, n % width]
//
// The steps that a dot instruction takes at once stay inside the lanes. An operand that is decoded stays so.
// Its integers and each of its scales are packed by themselves.

#include "arith/analyzer.h"
#include "arith/period.h"
#include "compute/dot.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_list.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

class Packer {
 public:
  /// `leads` puts the panels outside any batch.
  Packer(const Contraction& product, const Axis& columns, int64_t width, bool leads, StageList& stages)
      : stage_(product.stage),
        columns_(columns),
        group_(dot_group(product)),
        width_(width),
        leads_(leads),
        stages_(stages) {}

  /// The operand's value, from packed tensors.
  Expr pack(const Operand& weights) {
    if (!takes_less_room_encoded(weights)) {
      // What was float16 stays so.
      const Expr& stored = is_cast_of_half(weights.value) ? weights.narrow_value() : weights.value;
      return cast(weights.value.dtype(), tabulate_in_panels(stored));
    }
    ExprMap<Expr> packed;
    for (const Expr& load : concatenated({weights.load}, weights.side_loads)) {
      if (uses(load, columns_.var) && !is_indirect(load)) {
        packed.emplace(load, tabulate_in_panels(load));
      }
    }
    return rewrite_top_down(weights.value, [&](const Expr& node, ExprRewrite recurse) {
      return packed.contains(node) ? packed.at(node) : map_operands(node, recurse);
    });
  }

 private:
  static bool takes_less_room_encoded(const Operand& weights) {
    return !weights.is_guarded() && size_of(weights.load.dtype()) < size_of(weights.value.dtype());
  }

  /// Adds the stage that packs a value, and returns the load that takes its place.
  Expr tabulate_in_panels(const Expr& value) {
    const Axis panel{make_var("panel"), ceil_div(columns_.extent, width_)};
    const Axis lane{make_var("lane"), int_constant(DType::I64, width_)};
    const Expr column = panel.var * width_ + lane.var;

    std::vector<Axis> axes;
    Indices element;
    Substitution there = {{columns_.var, column}};
    for (const Axis& axis : axes_used(value, stage_.all_axes())) {
      if (equal(axis.var, columns_.var)) {
        axes.insert(leads_ ? axes.begin() : axes.end(), panel);
        element.insert(leads_ ? element.begin() : element.end(), axis.var / width_);
        continue;
      }
      const int64_t period = period_along(value, axis.var);
      axes.push_back({axis.var, ceil_div(axis.extent, period)});
      element.push_back(axis.var / period);
      there.emplace(axis.var, axis.var * period);
    }
    axes.insert(axes.end() - (group_ ? 1 : 0), lane);
    element.insert(element.end() - (group_ ? 1 : 0), columns_.var % width_);

    const Expr padded =
        if_then_else(column < columns_.extent, substitute(value, there), int_constant(value.dtype(), 0));
    return stages_.table("weights", padded, axes, width_)->buffer()(element);
  }

  const Stage& stage_;
  const Axis& columns_;
  std::optional<Axis> group_;
  int64_t width_;
  bool leads_;
  StageList& stages_;
};

}  // namespace

void pack_weights(Graph& graph, FunctionRef<int64_t(const Stage&)> panel_width, bool inputs_too) {
  StageList stages(graph);
  const BufferSet& foldable = stages.foldable();
  const BufferMap<std::vector<size_t>> readers = find_readers(graph.stages);
  stages.rewrite_each([&](Stage& stage) {
    auto product = match_with_weights(stage, foldable);
    const bool is_constant = product.has_value();
    if (!is_constant && inputs_too && !foldable.contains(stage.output())) product = match_with_filter(stage);

    const auto contiguous = product ? contiguous_axis(stage) : std::nullopt;
    const Axis* const columns = contiguous ? &stage.axes[*contiguous] : nullptr;
    if (columns != nullptr && columns->extent.as_int() > 1 && uses(product->right.value, columns->var)) {
      const int64_t width = is_constant ? panel_width(stage) : columns->extent.as_int().value();
      // A tile runs through all the blocks of a sum of blocks.
      const bool is_part = std::ranges::any_of(readers.at(stage.output()), [&](size_t reader) {
        return match_sum_of_blocks(stage, graph.stages[reader]).has_value();
      });
      stage.value() =
          product->left.value * Packer(*product, *columns, width, is_part, stages).pack(product->right);
    }
  });
}

}  // namespace kiln
