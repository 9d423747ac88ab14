// A language model's embedding table is often its last product's weights too. Those have been packed, so the
// gather finds its elements among the panels, and the table is stored once:
//
//   weights[p, k, lane] = table[p * 16 + lane, k]
//   y[i, k] = table[token[i], k]      ->      y[i, k] = weights[token[i] // 16, k, token[i] % 16]
#include "arith/access.h"
#include "graph/passes/passes.h"
#include "graph/stage_tools.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// An element of a constant, or a field of one that `bits` divide into several.
struct Field {
  Buffer constant;
  int bits;
  /// Counted in fields.
  Expr position;
};

Expr through_views(Expr load, const MapsByOutput& maps) {
  while (load->op == Op::Load && maps.contains(load->buffer()) &&
         maps.at(load->buffer())->value()->op == Op::Load) {
    load = maps.at(load->buffer())->value_at(load->operands);
  }
  return load;
}

/// A load, or `load >> shift & mask`.
std::optional<Field> match_field(const Expr& value, const Stage& stage, const MapsByOutput& maps) {
  const bool is_masked = value->op == Op::And && value.dtype() == DType::U8 &&
                         value->operands[0]->op == Op::Shr &&
                         (is_int(value->operands[1], 3) || is_int(value->operands[1], 15));
  const Expr load = through_views(is_masked ? value->operands[0]->operands[0] : value, maps);
  if (load->op != Op::Load) return std::nullopt;
  const Expr address = linearize(load->operands, load->buffer().shape());
  if (!is_masked) return Field{load->buffer(), 8 * size_of(load.dtype()), address};
  const int bits = is_int(value->operands[1], 3) ? 2 : 4;
  const Expr& shift = value->operands[0]->operands[1];
  if (shift->op != Op::Cast || !is_index(shift->operands[0])) return std::nullopt;
  const Expr& offset = shift->operands[0];
  if (!Analyzer(stage.axes).can_prove((offset % bits == 0) & (offset >= 0) & (offset < 8)))
    return std::nullopt;
  return Field{load->buffer(), bits, address * (8 / bits) + offset / bits};
}

/// Where packed weights have each field of a constant.
struct Placement {
  Buffer panels;
  int bits;
  Expr position;
  Indices element;
  /// What was added to each, to give it the other sign.
  Expr shift;
};

std::optional<std::pair<Buffer, Placement>> find_placement(const Stage& packing, const MapsByOutput& maps) {
  // Down through the tables, their filler, and the changes of an integer's type.
  Expr value = packing.value();
  Expr is_data = true;
  Expr shift = int_constant(DType::I32, 0);
  while (true) {
    const bool is_byte = is_byte_integer(value.dtype());
    if (value->op == Op::Load && maps.contains(value->buffer())) {
      value = maps.at(value->buffer())->value_at(value->operands);
    } else if (value->op == Op::IfThenElse && !value->operands[0]->reads_memory) {
      is_data = is_data & value->operands[0];
      value = Expr(value->operands[1]);
    } else if (is_byte && value->op == Op::Add && is_const(value->operands[1])) {
      shift = shift + cast(DType::I32, value->operands[1]);
      value = Expr(value->operands[0]);
    } else if (is_byte && value->op == Op::Cast && is_byte_integer(value->operands[0].dtype())) {
      value = Expr(value->operands[0]);
    } else {
      break;
    }
  }
  const std::optional<Field> field = match_field(value, packing, maps);
  if (!field || !is_index(field->position)) return std::nullopt;
  const DType stored = packing.output().dtype();
  if (traits(stored).bits != std::min(field->bits, traits(value.dtype()).bits)) return std::nullopt;

  // The axes are the digits of the position.
  const Linear position = Analyzer(packing.axes).canonical(field->position);
  std::vector<Axis> digits = packing.axes;
  std::ranges::sort(digits, std::greater(), [&](const Axis& axis) { return position.coefficient(axis.var); });
  Placement placement{
      .panels = packing.output(), .bits = field->bits, .position = make_var("position"), .shift = shift};
  Substitution point;
  Expr rest = placement.position;
  for (const Axis& axis : digits) {
    const int64_t stride = position.coefficient(axis.var);
    point.emplace(axis.var, stride > 0 ? rest / stride : int_constant(DType::I64, 0));
    if (stride > 0) rest = rest % stride;
  }
  placement.element = substitute(vars_of(packing.axes), point);
  Analyzer analyzer({{placement.position, bytes_of(field->constant) * 8 / field->bits}});
  const bool has_all =
      analyzer.can_prove(is_in_bounds(packing.output(), placement.element) & substitute(is_data, point) &
                         (substitute(position.expr(), point) == placement.position));
  return has_all ? std::optional(std::pair(field->constant, placement)) : std::nullopt;
}

Expr read_at(const Placement& placement, const Expr& position, DType dtype) {
  const Expr stored = placement.panels(substitute(placement.element, {{placement.position, position}}));
  return cast(dtype, is_int(placement.shift, 0) ? stored : cast(DType::I32, stored) - placement.shift);
}

}  // namespace

void gather_from_panels(Graph& graph) {
  const BufferSet foldable = find_foldable(graph);
  MapsByOutput maps;
  BufferSet tables;
  for (const Stage& stage : graph.stages) {
    if (stage.is_map() && foldable.contains(stage.output())) maps.emplace(stage.output(), &stage);
    if (!stage.is_map() || foldable.contains(stage.output())) continue;
    for (const Expr& load : filter(stage.loads(), is_indirect))
      tables.insert(through_views(load, maps)->buffer());
  }
  if (tables.empty()) return;

  BufferMap<Placement> placements;
  for (const Stage& stage : graph.stages) {
    if (!maps.contains(stage.output()) || !stage.output()->panel_width) continue;
    if (const auto found = find_placement(stage, maps); found && tables.contains(found->first))
      placements.insert(*found);
  }
  if (placements.empty()) return;

  for (Stage& stage : graph.stages) {
    if (!stage.is_map() || foldable.contains(stage.output())) continue;
    stage.value() = rewrite_top_down(stage.value(), [&](const Expr& node, ExprRewrite recurse) {
      const auto field = is_indirect(node) ? match_field(node, stage, maps) : std::nullopt;
      const auto placement = field ? placements.find(field->constant) : placements.end();
      const bool is_placed = placement != placements.end() && placement->second.bits == field->bits;
      return is_placed ? read_at(placement->second, field->position, node.dtype())
                       : map_operands(node, recurse);
    });
  }
  // The panels come before the gather now.
  const auto folds = [&](const Stage& stage) { return foldable.contains(stage.output()); };
  graph.stages = concatenated(filter(graph.stages, folds), filter(graph.stages, std::not_fn(folds)));
  remove_dead_stages(graph);
}

}  // namespace kiln
