#include "compute/pattern.h"

#include <unordered_set>

#include "arith/access.h"
#include "arith/inverse.h"
#include "arith/simplify.h"
#include "support/containers.h"

namespace kiln {
namespace {

int64_t cost_of(const Expr& value, std::unordered_set<const ExprNode*>& seen) {
  constexpr int64_t kExpensive = 12;
  if (value->operands.empty() || is_index(value) || !seen.insert(value.operator->()).second) return 0;
  int64_t cost = value->op == Op::Load ? 0 : 1;
  if (has(value->op, OpFlag::Expensive)) cost = kExpensive;
  for (const Expr& operand : value->operands) cost += cost_of(operand, seen);
  return cost;
}

/// Whether the steps of one result fill vectors, as those of one part of a long reduction do.
bool reads_long_runs(const Stage& stage, const Expr& load) {
  constexpr int64_t kLongRun = 16;
  Analyzer analyzer(stage.all_axes());
  const Linear address = address_of(load->buffer(), load->operands, analyzer);
  return std::ranges::any_of(stage.reduce_axes(), [&](const Axis& axis) {
    return address.coefficient(axis.var) == 1 && typical_count({axis}) >= kLongRun;
  });
}

/// The size `end`, if the condition is `var < end` wherever `var` is at least `start`.
std::optional<Expr> end_of_stretch(const Expr& condition, const Expr& var, const Expr& start) {
  if (equal(condition, simplify(var == start))) return simplify(start + 1);
  const std::optional<Linear> slack = slack_of(condition);
  if (!slack) return std::nullopt;
  const Expr end = (*slack + Linear::of(var) + 1).expr();
  const bool is_size = is_index(end) && std::ranges::all_of(variables_of(end), is_dim);
  return is_size ? std::optional(end) : std::nullopt;
}

std::optional<Concatenation> match_along(const Stage& stage, size_t axis) {
  const auto& [var, extent] = stage.axes[axis];
  Concatenation whole{axis};
  Expr start = int_constant(DType::I64, 0);
  Expr rest = stage.value();
  // The halves of a Split that are joined again are one part.
  const auto add_part = [&](const Expr& end, const Expr& value) {
    const bool continues = !whole.parts.empty() && equal(whole.parts.back().value, value);
    if (!continues) whole.parts.push_back({start, {}, value});
    whole.parts.back().extent = simplify(end - whole.parts.back().start);
    start = end;
  };
  while (rest->op == Op::IfThenElse) {
    const auto end = end_of_stretch(rest->operands[0], var, start);
    if (!end || !can_prove((start <= *end) & (*end <= extent))) break;
    add_part(*end, rest->operands[1]);
    rest = Expr(rest->operands[2]);
  }
  if (whole.parts.empty()) return std::nullopt;
  add_part(extent, rest);
  return whole;
}

}  // namespace

Pattern pattern_of(const Stage& stage) {
  if (!stage.is_definition()) return Pattern::Opaque;
  if (stage.is_map()) return Pattern::Map;
  if (const auto contraction = match_contraction(stage)) return contraction->pattern();
  const auto is_window = [&](const Expr& load) {
    return slides(stage, load) && !reads_long_runs(stage, load);
  };
  return std::ranges::any_of(stage.loads(), is_window) ? Pattern::Window : Pattern::Reduction;
}

std::optional<size_t> contiguous_axis(const Stage& stage) {
  for (size_t i = stage.axes.size(); i-- > 0;) {
    if (is_real(stage.axes[i])) return i;
  }
  return std::nullopt;
}

bool is_view(const Stage& stage) {
  return stage.is_map() && stage.value()->op == Op::Load &&
         std::ranges::all_of(stage.value()->operands, is_index);
}

bool is_padding(const Stage& stage) {
  if (!stage.is_map() || stage.value()->op != Op::IfThenElse) return false;
  const std::vector<Expr>& parts = stage.value()->operands;
  return !parts[0]->reads_memory && parts[1]->op == Op::Load && is_const(parts[2]);
}

bool falls_back_on(const Stage& stage, const Buffer& buffer) {
  return buffer->is_fallback && stage.is_map() && contains(stage.inputs(), buffer);
}

std::optional<Concatenation> match_concatenation(const Stage& stage) {
  if (!stage.is_map() || stage.value()->op != Op::IfThenElse) return std::nullopt;
  const std::vector<Axis> tested = axes_used(stage.value()->operands[0], stage.axes);
  if (tested.size() != 1) return std::nullopt;
  return match_along(stage, index_of(vars_of(stage.axes), tested[0].var));
}

bool is_cast_of_half(const Expr& value) {
  return value->op == Op::Cast && value->operands[0].dtype() == DType::F16;
}

int64_t cost_of(const Expr& value) {
  std::unordered_set<const ExprNode*> seen;
  return cost_of(value, seen);
}

bool reads_once(const Stage& stage, const Expr& load) {
  const std::vector<Axis> axes = stage.all_axes();
  Analyzer analyzer(axes);
  const Expr address = linearize(load->operands, load->buffer().shape());
  const auto solves_all = [&](const std::vector<Expr>& exprs) {
    return solve(exprs, exprs, vars_of(axes), analyzer).size() == axes.size();
  };
  return solves_all(load->operands) || solves_all({address});
}

}  // namespace kiln
