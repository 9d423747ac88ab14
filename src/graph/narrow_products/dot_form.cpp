#include "graph/narrow_products/dot_form.h"

#include "arith/access.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/integer.h"

namespace kiln {
namespace {

std::vector<Axis> axes_over(const Buffer& tensor) {
  return map(tensor.shape(), [](const Expr& extent) { return Axis{make_var("i"), extent}; });
}

/// The dimension of the cells that the axis steps through one by one, if it moves no other.
std::optional<size_t> dimension_along(const Cells& cells, const Axis& axis) {
  const auto moved = filter(cells.at, [&](const Expr& index) { return uses(index, axis.var); });
  if (moved.size() != 1 || !is_index(moved[0])) return std::nullopt;
  const auto stride = stride_along(Linear::of(moved[0]), axis.var);
  return stride && (*stride - 1).is_zero() ? std::optional(index_of(cells.at, moved[0])) : std::nullopt;
}

Expr padding_of(const Axis& axis, int group) {
  return simplify(ceil_div(axis.extent, group) * group - axis.extent);
}

bool is_contiguous_along(const Expr& load, const Axis& axis, const Stage& stage) {
  Analyzer analyzer(stage.all_axes());
  const auto stride = stride_along(address_of(load->buffer(), load->operands, analyzer), axis.var);
  return stride && (*stride - 1).is_zero();
}

bool is_linear(const Expr& load, const Stage& stage) {
  Analyzer analyzer(stage.all_axes());
  const Linear address = address_of(load->buffer(), load->operands, analyzer);
  return std::ranges::all_of(stage.all_axes(),
                             [&](const Axis& axis) { return stride_along(address, axis.var).has_value(); });
}

}  // namespace

bool is_reread(const Contraction& product, const Operand& operand) {
  const Expr reads = element_count(extents_of(axes_used(operand.load, product.stage.all_axes())));
  return operand.slides && !can_prove(reads <= element_count(operand.buffer().shape()));
}

Cells::Cells(const Contraction& product) : value(product.left.value) {
  const Operand& left = product.left;
  if (!is_reread(product, left)) {
    axes = axes_used(value, product.stage.all_axes());
    at = vars_of(axes);
    return;
  }
  axes = axes_over(left.buffer());
  at = left.load->operands;
  value = rewrite(
      value, [&](const Expr& node) { return equal(node, left.load) ? left.buffer()(vars_of(axes)) : node; });
}

std::optional<Axis> choose_grouped_axis(const Contraction& product, const Cells& left,
                                        const DotInstruction& dot, bool has_tiles) {
  constexpr double kTransposing = 1.2;
  constexpr double kShortRuns = 2;
  const Stage& stage = product.stage;
  if (product.pattern() != Pattern::Contraction || product.columns().empty() ||
      is_reread(product, product.right) ||
      !equal(stage.axes[contiguous_axis(stage).value()].var, product.columns().back().var)) {
    return std::nullopt;
  }
  const std::vector<Axis> able = filter(product.steps(), [&](const Axis& axis) {
    const auto dimension = dimension_along(left, axis);
    if (!dimension || !uses(product.right.value, axis.var)) return false;
    // A last group may run on into other data, and meet weights of zero. A NaN there would still show.
    return is_integer(dot.left) || equal(left.at[*dimension], axis.var) ||
           is_int(padding_of(axis, dot.depth), 0);
  });
  if (able.empty()) return std::nullopt;
  return std::ranges::min(able, {}, [&](const Axis& axis) {
    const int64_t steps = std::max<int64_t>(typical(axis.extent), 1);
    const double work = static_cast<double>(round_up(steps, dot.depth)) / static_cast<double>(steps);
    const bool is_tap = is_reread(product, product.left) && uses(vars_of(product.window), axis.var);
    return work * (is_contiguous_along(product.left.load, axis, stage) ? 1 : kTransposing) *
           (has_tiles && is_tap ? kShortRuns : 1);
  });
}

Expr converted_at_source(StageList& stages, const Expr& value, const Cells& cells) {
  const std::vector<Expr> loads = loads_of(value);
  if (loads.size() != 1 || value->op == Op::Load) return value;
  const Buffer& source = loads[0]->buffer();
  const std::vector<Axis> axes = axes_over(source);
  const Expr element =
      rewrite(value, [&](const Expr& node) { return equal(node, loads[0]) ? source(vars_of(axes)) : node; });
  // One row of a long sequence is not worth converting the rest for.
  const bool is_mostly_read = typical_count(axes) <= 4 * typical_count(cells.axes);
  if (!is_mostly_read || uses_any(element, vars_of(cells.axes))) return value;
  return stages.table(source.name(), element, axes)->buffer()(loads[0]->operands);
}

Expr store_left(StageList& stages, const Contraction& product, Cells cells,
                const std::optional<Axis>& grouped, int group) {
  const Stage& stage = product.stage;
  const Expr padding = grouped ? padding_of(*grouped, group) : int_constant(DType::I64, 0);
  Expr direct = Analyzer(stage.all_axes()).simplify(cells.in_product(cells.value));
  if (direct->op == Op::Load && is_int(padding, 0) && is_linear(direct, stage) &&
      (!grouped || is_contiguous_along(direct, *grouped, stage))) {
    return direct;
  }
  if (grouped) {
    const auto dimension = static_cast<ptrdiff_t>(dimension_along(cells, *grouped).value());
    std::rotate(cells.axes.begin() + dimension, cells.axes.begin() + dimension + 1, cells.axes.end());
    std::rotate(cells.at.begin() + dimension, cells.at.begin() + dimension + 1, cells.at.end());
    Axis& last = cells.axes.back();
    cells.value = if_then_else(last.var < last.extent, cells.value, int_constant(cells.value.dtype(), 0));
    last.extent = simplify(last.extent + padding);
  }
  return cells.in_product(stages.table("factors", cells.value, cells.axes));
}

Expr multiply_in_groups(StageList& stages, const Contraction& product, const Expr& left, const Expr& right,
                        const Axis& grouped, const DotInstruction& dot) {
  const Stage& stage = product.stage;
  const Axis groups{make_var(name_of(grouped.var)), simplify(ceil_div(grouped.extent, dot.depth))};
  const Axis group{make_var("j"), int_constant(DType::I64, dot.depth)};
  const Expr step = groups.var * dot.depth + group.var;
  const Substitution in_groups = {{grouped.var, step}};
  std::vector<Axis> steps =
      filter(stage.reduce_axes(), [&](const Axis& axis) { return !equal(axis.var, grouped.var); });
  steps.push_back(groups);

  const Axis& columns = product.columns().back();
  const Expr weight =
      if_then_else(step < grouped.extent, substitute(right, in_groups), int_constant(right.dtype(), 0));
  std::vector<Axis> order = filter(axes_used(weight, concatenated(stage.axes, steps)),
                                   [&](const Axis& axis) { return !equal(axis.var, columns.var); });
  append(order, std::array{columns, group});
  const DType right_type = traits(dot.right).bits < 8 ? storage_type(dot.right) : dot.right;
  const Expr stored = cast(right_type, stages.table("interleaved", weight, order));

  steps.push_back(group);
  const Expr term = cast(dot.sums, substitute(left, in_groups)) * cast(dot.sums, stored);
  return stages.reduce(stage.output().name(), Op::Add, term, stage.axes, steps);
}

}  // namespace kiln
