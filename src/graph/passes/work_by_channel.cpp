// A group norm's groups are often narrower than a vector. So its sums are taken for each channel first, and
// what is known of each group is spread over its channels:
//
//   total[n, g] = sum[h, w, c: 4](x[n, h, w, g * 4 + c] - mean[n, g])
// ->
//   means[n, channel]    = mean[n, channel // 4]
//   lines[n, h, channel] = sum[w](x[n, h, w, channel] - means[n, channel])
//   total[n, g]          = sum[h, c: 4](lines[n, h, g * 4 + c])
#include "arith/analyzer.h"
#include "compute/contraction.h"
#include "compute/pattern.h"
#include "graph/passes/passes.h"
#include "graph/stage_list.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// Groups that are this wide fill vectors by themselves.
constexpr int64_t kWideGroup = 64;
/// The places that a table must serve to be worth a stage.
constexpr int64_t kManyPlaces = 32;

/// Whether the index is the channel's group, or its place in that, and groups are narrow.
bool is_digit(const Expr& index, Op op, const Axis& channel) {
  return index->op == op && equal(index->operands[0], channel.var) &&
         index->operands[1].as_int().value_or(kWideGroup) < kWideGroup;
}

/// Reads from tables what `value` looks up by a quotient of `channel`.
Expr with_tables(const Expr& value, const Axis& channel, const std::vector<Axis>& axes, StageList& stages) {
  return rewrite(value, [&](const Expr& node) {
    if (node->op != Op::Load) return node;
    const auto is_group = [&](const Expr& index) { return is_digit(index, Op::FloorDiv, channel); };
    const auto is_plain = [&](const Expr& index) { return is_group(index) || index->operands.empty(); };
    if (std::ranges::none_of(node->operands, is_group) || !std::ranges::all_of(node->operands, is_plain))
      return node;
    const std::vector<Axis> own = axes_used(node, axes);
    return typical_count(axes) >= kManyPlaces * typical_count(own) ? stages.table("by_channel", node, own)
                                                                   : node;
  });
}

/// The map's value, with the maps written out that it reads by a group and a channel within that.
Expr with_groups_joined(const Stage& stage, const Axis& channel, const StageList& stages) {
  constexpr int kLongestValue = 500;
  const Expr value = rewrite_top_down(stage.value(), [&](const Expr& node, ExprRewrite recurse) {
    const bool is_by_group = node->op == Op::Load && node->operands.size() >= 2 &&
                             is_digit(node->operands.back(), Op::FloorMod, channel) &&
                             is_digit(node->operands.end()[-2], Op::FloorDiv, channel);
    const Stage* const source = is_by_group && !stages.is_constant(node) ? stages.map_behind(node) : nullptr;
    const bool joins = source != nullptr && source->value()->size <= kLongestValue && reads_once(stage, node);
    return joins ? source->value_at(node->operands) : map_operands(node, recurse);
  });
  return identical(value, stage.value()) ? value : Analyzer(stage.axes).simplify(value);
}

/// The spatial and the reduction axis that make up the last index of a load, as a group and a channel in it.
std::optional<std::pair<Axis, Axis>> find_group(const Stage& stage) {
  for (const Expr& load : stage.loads()) {
    for (const Axis& within : stage.reduce_axes()) {
      const int64_t width = within.extent.as_int().value_or(0);
      if (width < 2 || width >= kWideGroup || load->operands.empty()) continue;
      for (const Axis& group : stage.axes) {
        if (equal(load->operands.back(), Linear::of(group.var * width + within.var).expr()))
          return std::pair(group, within);
      }
    }
  }
  return std::nullopt;
}

void reduce_by_channel(Stage& stage, StageList& stages) {
  const auto op = stage.reduction().reducer->simple_op();
  const auto product = match_contraction(stage);
  const bool has_one_operand = !product || equal(product->left.value, product->right.value);
  const auto found = op && has_one_operand ? find_group(stage) : std::nullopt;
  if (!found) return;
  const auto& [group, within] = *found;
  const auto is_other = [&](const Axis& axis) {
    return !equal(axis.var, found->first.var) && !equal(axis.var, found->second.var);
  };
  std::vector<Axis> places = filter(filter(stage.reduce_axes(), is_other), is_real);
  if (typical_count(places) < kManyPlaces) return;

  // Each line has sums of its own, so that the threads can share the work.
  const std::vector<Axis> along = {places.back()};
  places.pop_back();
  const Axis channel{make_var("channel"), group.extent * within.extent};
  const std::vector<Axis> axes = concatenated(concatenated(filter(stage.axes, is_other), places), {channel});
  const Expr value = Analyzer(concatenated(stage.all_axes(), {channel}))
                         .simplify(substitute(stage.value(), {{group.var, channel.var / within.extent},
                                                              {within.var, channel.var % within.extent}}));
  const Expr lines = stages.reduce(
      "lines", *op, with_tables(value, channel, concatenated(axes, along), stages), axes, along);
  stage.value() = substitute(lines, {{channel.var, group.var * within.extent + within.var}});
  stage.reduction().axes = concatenated(places, {within});
}

bool has_guards(const Stage& stage) {
  bool found = false;
  walk(stage.value(), [&](const Expr& node) { found |= node->op == Op::IfThenElse; });
  return found;
}

}  // namespace

void work_by_channel(Graph& graph) {
  StageList stages(graph);
  stages.rewrite_each([&](Stage& stage) {
    const bool may_change =
        stage.is_definition() && !stages.foldable().contains(stage.output()) && !has_guards(stage);
    if (may_change && stage.is_reduction()) {
      reduce_by_channel(stage, stages);
    } else if (const auto last = may_change ? contiguous_axis(stage) : std::nullopt) {
      const Axis& channel = stage.axes[*last];
      stage.value() = with_tables(with_groups_joined(stage, channel, stages), channel, stage.axes, stages);
    }
  });
}

}  // namespace kiln
