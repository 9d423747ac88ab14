#include "compute/contraction.h"

#include <algorithm>

#include "arith/linear.h"
#include "arith/typical.h"
#include "compute/pattern.h"
#include "support/containers.h"

namespace kiln {
namespace {

/// The reduction axes that some index of the load adds to a spatial one.
std::vector<Axis> sliding_axes(const Stage& stage, const Expr& load) {
  std::vector<Expr> sliding;
  for (const Expr& index : load->operands) {
    if (index->type != kIndex || !uses_any(index, vars_of(stage.reduce_axes()))) continue;
    const Expr sum = Linear::of(index).expr();
    if (uses_any(sum, vars_of(stage.axes))) sliding.push_back(sum);
  }
  return filter(stage.reduce_axes(), [&](const Axis& axis) { return uses(sliding, axis.var); });
}

/// Whether `part` varies only where `whole` does.
bool varies_within(const Expr& part, const Expr& whole) {
  return std::ranges::all_of(variables_of(part),
                             [&](const Expr& var) { return is_dim(var) || uses(whole, var); });
}

std::optional<Operand> match_operand(const Expr& value) {
  std::vector<Expr> loads = loads_of(value);
  if (loads.size() == 1) return Operand{value, loads[0]};

  const auto leads = [&](const Expr& load) {
    return loads_of(load).size() == 1 && varies_within(value, load);
  };
  const std::vector<Expr> candidates = filter(loads, leads);
  if (candidates.empty()) return std::nullopt;
  const Expr main = std::ranges::max(
      candidates, {}, [](const Expr& load) { return typical(element_count(load->buffer().shape())); });
  std::erase_if(loads, [&](const Expr& load) { return equal(load, main); });
  return Operand{value, main, loads};
}

using Sides = std::pair<Operand, Operand>;

std::optional<Sides> match_sides(const Expr& first, const Expr& second) {
  const auto left = match_operand(first);
  const auto right = left ? match_operand(second) : std::nullopt;
  return right ? std::optional(Sides(*left, *right)) : std::nullopt;
}

/// A float made of small integers, as a quantised weight is before its scale.
bool is_code(const Expr& factor) {
  const auto is_small = [](const Expr& load) {
    return is_integer(load.dtype()) && traits(load.dtype()).bits <= 16;
  };
  return factor->reads_memory && std::ranges::all_of(loads_of(factor), is_small);
}

/// `x * code * scale`, in any order, as `x * (code * scale)`. No other product is regrouped, since its parts
/// might overflow where the whole does not. This part is a weight, and so has a weight's size.
std::optional<Sides> match_regrouped(const Stage& stage) {
  std::vector<Expr> factors = factors_of(stage.value());
  const std::vector<Expr> codes = filter(factors, is_code);
  const DType dtype = stage.value().dtype();
  if (factors.size() != 3 || codes.size() != 1 || (dtype != DType::F32 && dtype != DType::F64)) {
    return std::nullopt;
  }
  const Expr& code = codes[0];
  std::erase_if(factors, is_code);

  // With one row, the data too varies only where the code does. The scale is what moves along the result.
  const auto likeness = [&](const Expr& factor) {
    return std::pair(varies_within(factor, code), uses_any(factor, vars_of(stage.axes)));
  };
  if (likeness(factors[0]) > likeness(factors[1])) std::swap(factors[0], factors[1]);
  const Expr& data = factors[0];
  const Expr& scale = factors[1];
  return varies_within(scale, code) ? match_sides(data, code * scale) : std::nullopt;
}

std::optional<Sides> match_sides(const Stage& stage) {
  const auto written = match_sides(stage.value()->operands[0], stage.value()->operands[1]);
  const auto result_axes = [&](const Operand& operand) {
    return vars_of(axes_used(operand.load, stage.axes));
  };
  if (written && !equal(result_axes(written->first), result_axes(written->second))) return written;
  const auto regrouped = match_regrouped(stage);
  return regrouped ? regrouped : written;
}

}  // namespace

const Expr& Operand::narrow_value() const {
  const bool widens = value->op == Op::Cast && size_of(value->operands[0].dtype()) < size_of(value.dtype());
  return widens ? value->operands[0] : value;
}

bool Operand::is_guarded() const {
  bool found = false;
  walk(value, [&](const Expr& node) { found |= node->op == Op::IfThenElse; });
  return found;
}

std::vector<Axis> Contraction::steps() const { return filter(stage.reduce_axes(), is_real); }

Pattern Contraction::pattern() const {
  // A depthwise filter has no axis that its input lacks. An operand that moves only with the batch, as values
  // do from one block of keys to the next, is no such input.
  const auto is_filtered = [&](const Operand& input, const Operand& filter) {
    const auto moves_window = [&](const Expr& index) {
      return uses_any(index, vars_of(window)) && uses_any(index, vars_of(input.own_axes));
    };
    return input.slides && filter.own_axes.empty() &&
           (input.own_axes.empty() || std::ranges::any_of(input.load->operands, moves_window));
  };
  if (is_filtered(left, right) || is_filtered(right, left)) return Pattern::Window;
  return rows().empty() && columns().empty() ? Pattern::Reduction : Pattern::Contraction;
}

Contraction Contraction::swapped() const { return {stage, right, left, batch, window, depth}; }

std::optional<Contraction> match_contraction(const Stage& stage) {
  if (!stage.is_reduction() || stage.reduction().reducer->simple_op() != Op::Add) return std::nullopt;
  std::optional<Sides> sides = stage.value()->op == Op::Mul ? match_sides(stage) : std::nullopt;
  if (!sides) return std::nullopt;

  Contraction c{stage, std::move(sides->first), std::move(sides->second)};
  for (const Axis& axis : stage.axes) {
    const bool in_left = uses(c.left.load, axis.var);
    const bool is_owned = is_real(axis) && in_left != uses(c.right.load, axis.var);
    Operand& owner = in_left ? c.left : c.right;
    (is_owned ? owner.own_axes : c.batch).push_back(axis);
  }
  std::vector<Expr> sliding;
  for (Operand* operand : {&c.left, &c.right}) {
    const std::vector<Axis> own = sliding_axes(stage, operand->load);
    operand->slides = !own.empty();
    append(sliding, vars_of(own));
  }
  for (const Axis& axis : stage.reduce_axes()) (uses(sliding, axis.var) ? c.window : c.depth).push_back(axis);

  const auto contiguous = contiguous_axis(stage);
  if (contiguous && uses(vars_of(c.rows()), stage.axes[*contiguous].var)) std::swap(c.left, c.right);
  return c;
}

std::optional<Contraction> match_with_weights(const Stage& stage, const BufferSet& constants) {
  const auto reads_constants = [&](const Operand& operand) {
    const auto is_constant = [&](const Expr& load) { return constants.contains(load->buffer()); };
    return is_constant(operand.load) && std::ranges::all_of(operand.side_loads, is_constant);
  };
  std::optional<Contraction> c = match_contraction(stage);
  if (!c || reads_constants(c->left) == reads_constants(c->right)) return std::nullopt;
  if (reads_constants(c->left)) c = c->swapped();

  // A slice of a constant by a symbolic length is not known after all.
  const Expr& weights = c->right.value;
  const bool is_known = static_shape(extents_of(axes_used(weights, stage.all_axes()))) &&
                        std::ranges::none_of(variables_of(weights), is_dim);
  return is_known ? c : std::nullopt;
}

std::optional<Contraction> match_with_filter(const Stage& stage) {
  const std::optional<Contraction> c = match_contraction(stage);
  if (!c || c->left.slides == c->right.slides) return std::nullopt;
  return c->left.slides ? *c : c->swapped();
}

bool slides(const Stage& stage, const Expr& load) { return !sliding_axes(stage, load).empty(); }

int64_t typical_count(const std::vector<Axis>& axes) { return typical(element_count(extents_of(axes))); }

}  // namespace kiln
