#include "graph/narrow_products/dot_form.h"

#include <ranges>

#include "arith/access.h"
#include "arith/simplify.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "graph/stage_tools.h"
#include "support/containers.h"
#include "support/dtype.h"

namespace kiln {
namespace {

/// The dimension of the cells that the axis steps through one by one, if it moves no other.
std::optional<size_t> dimension_along(const Cells& cells, const Axis& axis) {
  const auto moved = filter(cells.at, [&](const Expr& index) { return uses(index, axis.var); });
  if (moved.size() != 1 || !is_index(moved[0])) return std::nullopt;
  const auto stride = stride_along(Linear::of(moved[0]), axis.var);
  return stride && (*stride - 1).is_zero() ? std::optional(index_of(cells.at, moved[0])) : std::nullopt;
}

/// One instruction for tiles takes up to 16 groups, and the same number each time. So a long axis is padded
/// until 8 or more divide it.
int64_t groups_for_tiles(int64_t groups) {
  const auto divides = [&](int64_t depth) { return groups % depth == 0; };
  while (groups > 16 && std::ranges::none_of(std::views::iota(8, 17), divides)) ++groups;
  return groups;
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

Grouping::Grouping(Axis whole, DotInstruction instruction, bool has_tiles)
    : axis(std::move(whole)), dot(std::move(instruction)), count(simplify(ceil_div(axis.extent, dot.depth))) {
  if (has_tiles && is_const(count))
    count = int_constant(DType::I64, groups_for_tiles(count.as_int().value()));
}

Expr Grouping::padding() const { return simplify(count * dot.depth - axis.extent); }

std::optional<Grouping> choose_grouping(const StageList& stages, const Contraction& product,
                                        const Cells& left, const DotInstruction& dot, bool has_tiles) {
  constexpr int64_t kFewestRows = 16;
  constexpr double kTransposing = 1.2;
  constexpr double kShortRuns = 2;
  const Stage& stage = product.stage;
  if (product.pattern() != Pattern::Contraction || product.columns().empty() ||
      is_reread(product, product.right) ||
      !equal(stage.axes[contiguous_axis(stage).value()].var, product.columns().back().var) ||
      (!stages.is_constant(product.right.value) &&
       ample(element_count(extents_of(product.rows()))) < kFewestRows)) {
    return std::nullopt;
  }
  std::vector<Grouping> able;
  for (const Axis& axis : product.steps()) {
    const auto dimension = dimension_along(left, axis);
    if (!dimension || !uses(product.right.value, axis.var)) continue;
    // A last group may run on into other data, and meet weights of zero. A NaN there would still show.
    const Grouping grouping(axis, dot, has_tiles);
    if (is_integer(dot.left) || equal(left.at[*dimension], axis.var) || is_int(grouping.padding(), 0))
      able.push_back(grouping);
  }
  if (able.empty()) return std::nullopt;
  return std::ranges::min(able, {}, [&](const Grouping& grouping) {
    const Axis& axis = grouping.axis;
    const double work = static_cast<double>(typical(grouping.count)) /
                        static_cast<double>(std::max<int64_t>(typical(axis.extent), 1));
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
                const std::optional<Grouping>& grouping) {
  const Stage& stage = product.stage;
  const Expr padding = grouping ? grouping->padding() : int_constant(DType::I64, 0);
  Expr direct = Analyzer(stage.all_axes()).simplify(cells.in_product(cells.value));
  if (direct->op == Op::Load && is_int(padding, 0) && is_linear(direct, stage) &&
      (!grouping || is_contiguous_along(direct, grouping->axis, stage))) {
    return direct;
  }
  if (grouping) {
    const auto dimension = static_cast<ptrdiff_t>(dimension_along(cells, grouping->axis).value());
    std::rotate(cells.axes.begin() + dimension, cells.axes.begin() + dimension + 1, cells.axes.end());
    std::rotate(cells.at.begin() + dimension, cells.at.begin() + dimension + 1, cells.at.end());
    Axis& last = cells.axes.back();
    cells.value = if_then_else(last.var < last.extent, cells.value, int_constant(cells.value.dtype(), 0));
    last.extent = simplify(last.extent + padding);
  }
  return cells.in_product(stages.table("factors", cells.value, cells.axes));
}

Expr multiply_in_groups(StageList& stages, const Contraction& product, const Expr& left, const Expr& right,
                        const Grouping& grouping) {
  const Axis& grouped = grouping.axis;
  const DotInstruction& dot = grouping.dot;
  const Stage& stage = product.stage;
  const Axis groups{make_var(name_of(grouped.var)), grouping.count};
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
  Expr stored = cast(right_type, stages.table("interleaved", weight, order));
  // This changes no weight. It shows the code generator, which never sees them, that the instruction is
  // exact.
  if (dot.largest_right > 0) stored = min(stored, int_constant(right_type, dot.largest_right));

  steps.push_back(group);
  const Expr term = cast(dot.sums, substitute(left, in_groups)) * cast(dot.sums, stored);
  return stages.reduce(stage.output().name(), Op::Add, term, stage.axes, steps);
}

}  // namespace kiln
